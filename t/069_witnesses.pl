# A witness outlives the state file, a full store, a backup and a rewind, and
# never speaks of a time that this node has not had.
use strict;
use warnings;

use Bgverify;
use PostgreSQL::Test::Utils;
use Test::More;

use constant PAGE => Bgverify::PAGE;

sub zero     { return Bgverify::write_page($_[0], $_[1], "\0" x PAGE) }
sub is_clean { return is($_[0]->verify . $_[0]->findings, 'clean', $_[1]) }
sub rows     { return "SELECT i, md5(i::text) FROM generate_series(1, $_[0]) i" }

my $node = Bgverify->launch('first');
$node->sql("CREATE TABLE $_ AS " . rows(5000)) for qw(zeroed cut removed);
$node->sql('CHECKPOINT');
is_clean($node, 'a pass sees the tables');
my %path = map { $_ => $node->sql("SELECT pg_relation_filepath('$_')") } qw(zeroed cut removed);
my $losses = "error|file_size|public.cut|10|41\nerror|missing_file|public.removed||\n"
  . 'error|zeroed_page|public.zeroed|7|7';

# Returns the code that undoes it.
sub lose_data
{
	my ($server) = @_;
	my %file = map { $_ => $server->data_dir . "/$path{$_}" } keys %path;
	my %whole = map { $_ => Bgverify::read_bytes($_, 0, -s $_) } values %file;

	zero($file{zeroed}, 7);
	truncate $file{cut}, 10 * PAGE or die "$file{cut}: $!";
	unlink $file{removed};
	return sub { Bgverify::write_bytes($_, 0, $whole{$_}) for keys %whole };
}

sub restore
{
	my ($name) = @_;
	my $copy = bless PostgreSQL::Test::Cluster->new($name), 'Bgverify';
	$copy->init_from_backup($node, 'backup');
	return $copy;
}

$node->backup('backup');
my $copy = restore('healthy');
$copy->start;
is($copy->sql('SELECT count(last_verified) FROM bgverify.relations'), 0, "a backup's coverage starts afresh");
is_clean($copy, 'a healthy backup');
$copy->stop;
$copy = restore('damaged');
lose_data($copy);
$copy->start;
$copy->verify;
is($copy->findings, $losses, 'a damaged backup');
$copy->stop;

my $undo;
$node->while_stopped(sub { $undo = lose_data($node) });
$node->verify for 1, 2;
$node->while_stopped(sub { unlink $node->data_dir . '/bgverify/state' });
$node->verify;
is($node->findings, $losses, 'losses are found again without the state file');
$node->while_stopped(
	sub {
		$undo->();
		truncate $node->data_dir . "/$path{removed}", 20 * PAGE or die "$path{removed}: $!";
	});
$node->verify;
is($node->findings('relation'), 'public.removed', 'a file that is put back in part stays open');
$node->while_stopped($undo);
is_clean($node, 'all are put back');

# The old primary goes on alone, loses a page, and is rewound.
my $standby = $node->launch_standby('second');
$node->wait_for_catchup($standby);
$standby->promote;
$node->sql('CREATE TABLE diverged AS ' . rows(5000) . '; INSERT INTO cut ' . rows(5000) . '; CHECKPOINT');
is_clean($node, 'the old primary');
$standby->sql(q{UPDATE removed SET md5 = '' WHERE i % 50 = 0; CHECKPOINT});
is_clean($standby, 'the new primary');
$node->stop;
zero($node->data_dir . "/$path{zeroed}", 7);
system_or_bail('pg_rewind', '--no-sync', '-D', $node->data_dir, '--source-server', $standby->connstr('postgres'));
$node->append_conf('postgresql.conf', 'port = ' . $node->port);
$node->enable_streaming($standby);
$node->start;
$standby->wait_for_catchup($node);
$node->verify;
is($node->findings, 'error|zeroed_page|public.zeroed|7|7', 'a rewound node finds its zeroed page, and no more');
$node->sql('CHECKPOINT');
$node->verify;
is($node->findings, 'error|zeroed_page|public.zeroed|7|7', 'after a restartpoint too');
$_->stop for $node, $standby;

# Vacuum truncates empty pages without a trace, unless hints are logged.
$node = Bgverify->launch('plain', checksums => 0, conf => 'bgverify.follow_wal = off');
$standby = $node->launch_standby('checked');
$standby->while_stopped(sub { system_or_bail(qw(pg_checksums -N --enable), $standby->data_dir) });
$node->sql('CREATE TABLE t AS ' . rows(5000) . '; DELETE FROM t WHERE i > 1000; VACUUM (TRUNCATE off) t');
$node->sql('CREATE TABLE grown AS ' . rows(1200) . '; VACUUM grown; INSERT INTO grown ' . rows(1200) . '; CHECKPOINT');
$node->wait_for_catchup($standby);
$standby->sql('CHECKPOINT');
$_->verify for $node, $standby;
$node->sql('VACUUM t');
is(-s $node->file_of('t'), 9 * PAGE, 'vacuum has truncated');
$node->wait_for_catchup($standby);
is_clean($standby, 'a standby that has checksums where its primary has none');
$node->sql('CREATE TABLE unmapped AS ' . rows(5000) . '; CHECKPOINT');
$node->verify;
$node->sql('DELETE FROM unmapped WHERE i > 1000; VACUUM unmapped');
my $map = $node->file_of('unmapped') . '_vm';
$node->while_stopped(sub { unlink $map });
is_clean($node, 'a truncated table whose map was removed');
my $grown = $node->file_of('grown');
$node->while_stopped(
	sub {
		truncate $grown, 15 * PAGE or die "$grown: $!";
		system_or_bail(qw(pg_checksums -N --enable), $node->data_dir);
	});
$node->verify;
is($node->findings, 'warning|file_size|public.grown|15|19', 'with checksums turned on, only a real loss is found');
$_->stop for $standby, $node;

# More tables are emptied than the store has room for.
$node = Bgverify->launch('many', conf => 'bgverify.database = template1');
$node->sql(q{SET synchronous_commit = off; DO $$ BEGIN FOR i IN 1..11200 LOOP
	EXECUTE format('CREATE TABLE t%s AS SELECT 1 AS i', i); COMMIT; END LOOP; END $$; CHECKPOINT});
is_clean($node, 'many tables');
my %page = map { $_ => Bgverify::read_page($node->data_dir . "/$_", 0) } split /\n/,
  $node->sql(q{SELECT pg_relation_filepath(oid) FROM pg_class WHERE relname ~ '^t\d+$'});
my $named = q{SELECT path FROM bgverify.findings WHERE kind = 'file_size'};
$node->while_stopped(sub { truncate $node->data_dir . "/$_", 0 for keys %page });
for my $expected (11_000, 200)
{
	$node->verify;
	my @paths = split /\n/, $node->sql($named);
	is(scalar @paths, $expected, "a pass names $expected");
	Bgverify::write_page($node->data_dir . "/$_", 0, $page{$_}) for @paths;
}
is_clean($node, 'only then is all well');

done_testing();
