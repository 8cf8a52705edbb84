# Bad reads that never repeat prove neither damage nor health.
use strict;
use warnings;

use Bgverify;
use Test::More;

my $changing = Bgverify::use_odd_system() . '/changing_reads';
my $node = Bgverify->launch('changing', conf => 'bgverify.read_mode = cached');
my $table = $node->create_table('t', 500);

symlink $table, $changing or die "$changing: $!";
is($node->verify('outcome, pages_skipped'), 'incomplete|1', 'the page counts as skipped');
is($node->findings, '', 'and is no finding');
like($node->sql('SELECT health, reason FROM bgverify.status'), qr/^warning\|.*kept changing/, 'health says why');

unlink $changing;
is($node->verify('outcome, pages_skipped'), 'clean|0', 'good reads are clean');
Bgverify::flip_bit($table, 0);
$node->verify;
is($node->findings, 'error|checksum|public.t|0|0', 'bad reads that repeat are a finding');

done_testing();
