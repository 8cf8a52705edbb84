# A file that is on its way to another tablespace is no orphan.
use strict;
use warnings;

use Bgverify;
use File::Copy qw(copy);
use PostgreSQL::Test::Utils;
use Test::More;

my $orphans = 'SELECT findings_total FROM bgverify.metrics';
my $in_place = 'allow_in_place_tablespaces = on';

# Without WAL for its lock, a move has no transaction ID while it copies.  A stall
# between two forks stands in for a large table.
my $odd = Bgverify::use_odd_system();
my $node = Bgverify->launch('minimal', conf => "$in_place\nwal_level = minimal\nmax_wal_senders = 0");
$node->sql(q{CREATE TABLESPACE space LOCATION ''});
my $table = $node->create_table('t', 2000);
my $mover = $node->session;
$mover->{run}->('BEGIN');
symlink "${table}_fsm", "$odd/hung_server" or die "$odd: $!";
$mover->{send}->('ALTER TABLE t SET TABLESPACE space');
Bgverify::wait_until('the copy', sub { -e "$odd/hanging" });
ok(scalar(grep { -s } glob $node->data_dir . '/pg_tblspc/*/*/*/*'), 'a table is half moved');
is($node->verify . $node->verify . $node->sql($orphans), 'cleanclean0', 'its new file is no orphan');
unlink "$odd/hung_server";
$mover->{run}->('SELECT');
is($node->verify . $node->verify . $node->sql($orphans), 'cleanclean0', 'nor until the move commits');
$mover->{run}->('COMMIT');
$mover->{finish}->();
is($node->verify . $node->sql($orphans), 'clean0', 'nor afterwards');
copy($node->file_of('t'), $table =~ s/\d+$/99999/r) or die "copy: $!";
is($node->verify . $node->findings('kind'), 'cleanorphan_file', 'a real orphan is still found');
$node->stop;

# A standby copies a database long before it replays the commit of the move.
$node = Bgverify->launch('primary', conf => $in_place);
$node->sql('CREATE DATABASE moving');
my $standby = $node->launch_standby('standby');
$node->sql(q{CREATE TABLESPACE space LOCATION ''});
$node->wait_for_catchup($standby);
$standby->stop;
my $from = $node->lsn('insert');
$node->sql('ALTER DATABASE moving SET TABLESPACE space');
my ($records) = run_command([ 'pg_waldump', '-p', $node->data_dir . '/pg_wal', '-s', $from, '-r', 'Database', '-n', 1 ]);
my ($copying) = $records =~ /lsn: (\S+),/;
$standby->append_conf('postgresql.conf', "recovery_target_lsn = '$copying'");
$standby->start;
$standby->wait_for_sql('SELECT pg_get_wal_replay_pause_state()', 'paused');
cmp_ok(scalar(() = glob $standby->data_dir . '/pg_tblspc/*/*/*/*'), '>', 100, 'a database is half moved on a standby');
is($standby->verify . $standby->verify . $standby->sql($orphans), 'cleanclean0', 'its new files are no orphans');
$standby->append_conf('postgresql.conf', q{recovery_target_lsn = ''});
$standby->restart;
$node->wait_for_catchup($standby);
is($standby->verify . $standby->sql($orphans), 'clean0', 'nor afterwards');
my $catalog = $standby->file_of('pg_class', 'moving');
copy($catalog, $catalog =~ s/\d+$/99999/r) or die "copy: $!";
is($standby->verify . $standby->findings('kind'), 'cleanorphan_file', 'a real orphan is still found there');

done_testing;
