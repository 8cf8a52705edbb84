# Massive damage stays bounded, and none of it is dropped silently.
use strict;
use warnings;

use Bgverify;
use Test::More;

my $node = Bgverify->launch('limits');
my $table = $node->create_table('t', 1000);
my $other = $node->create_table('other', 1000);
my $noise = Bgverify::noise(128 * 8192);

$node->while_stopped(sub { Bgverify::write_page($table, 128 * $_, $noise) for 0 .. 63 });
$node->verify;
is($node->findings, 'error|checksum|public.t|0|8191', 'a long run of noise is one finding');
$node->sql('TRUNCATE t');

# Every other page is bad.
$table = $node->file_of('t');
$node->while_stopped(
	sub {
		Bgverify::write_page($table, 200 * $_, pack('a16384', 'bad') x 100) for 0 .. 119;
		Bgverify::flip_bit($other, 1);
	});
is($node->verify('outcome, pages_skipped'), 'findings|0', 'scattered damage');
is( $node->sql(q{SELECT count(*) <= 10000, count(*) > 9900, sum((last_block - first_block) / 2 + 1)
		FROM bgverify.findings WHERE relation = 'public.t'}),
	't|t|12000', 'past the limit, findings are merged and cover every bad page');
is($node->sql(q{SELECT first_block FROM bgverify.findings WHERE relation = 'public.other'}),
	1, 'another file keeps a finding of its own');
$node->sql('DROP TABLE t');
is($node->verify('errors'), 1, 'they all close');

done_testing();
