# A page that vacuum has passed over is not put back, and a standby gets all of
# a lost file or none.
use strict;
use warnings;

use Bgverify;
use Peers;
use Test::More;

use constant PAGE => Bgverify::PAGE;

my ($primary, $standby) = Peers::launch(1);
my %file = map { $_ => $primary->create_table($_, 5000) } qw(indexed lost);

$primary->sql('CREATE TABLE unfrozen AS SELECT generate_series(1, 5000) id; DELETE FROM indexed WHERE id > 4000');
$file{$_} = $primary->file_of($_) for qw(unfrozen indexed_pkey);
Peers::introduce($primary, $standby);
Peers::settle($primary, $standby);
$primary->verify;
$primary->while_stopped(
	sub {
		Bgverify::write_page($file{unfrozen}, 2, "\0" x PAGE);
		truncate $file{indexed_pkey}, 10 * PAGE or die "truncate: $!";
		Bgverify::flip_bit($file{lost}, 10);
	});
$primary->verify;
$primary->sql('VACUUM (FREEZE) unfrozen');
like(Peers::repair($primary, q{relation = 'public.unfrozen'}), qr/^f\|.*frozen the table without/, 'rows behind the horizon');
is($primary->sql_error('VACUUM (FREEZE, DISABLE_PAGE_SKIPPING) unfrozen'), '', 'so vacuum still works');
like(Peers::repair($primary, q{relation = 'public.indexed_pkey'}), qr/^f\|.*REINDEX/, 'the tail of an index');
is(-s $file{indexed_pkey}, 10 * PAGE, 'is left as it is');

my $copy = $standby->file_of('lost');
Peers::settle($primary, $standby);
$standby->while_stopped(sub { unlink $copy or die "$copy: $!" });
$standby->verify;
like(Peers::repair($standby, q{relation = 'public.lost'}), qr/^f\|.*block 10 is damaged/, 'a file that the primary has in part');
Peers::settle($primary, $standby);
ok(!-e $copy, 'is not made in part');

done_testing();
