# A pass connects to no database in which all is in order, and misses nothing
# for that.
use strict;
use warnings;

use Bgverify;
use Test::More;

my $node = Bgverify->launch('quiet', conf => 'allow_in_place_tablespaces = on');

$node->sql(q{CREATE TABLESPACE space LOCATION ''; CREATE DATABASE quiet TABLESPACE space});
my $standby = $node->launch_standby('standby');

# The first process to connect writes this file anew.
sub is_visited
{
	my ($server) = @_;
	my $cache = $server->file_of('pg_class', 'quiet') =~ s/\d+$/pg_internal.init/r;

	unlink $cache;
	return $server->verify . (-e $cache ? ', with a visit' : '');
}

my $session = $node->session('quiet');

sub run
{
	my ($sql) = @_;

	$session->{run}->($sql);
	$node->sql('SELECT pg_switch_wal()');
	return $node->wait_for_catchup($standby);
}

# The table has no page, so that nothing but the catalog can speak for its file.
my @cases = (
	[ 'a row that is only in memory', 'SELECT' ],
	[ 'an updated row', 'ALTER TABLE t SET TABLESPACE pg_default' ],
	[ 'a drop that was rolled back', 'BEGIN; DROP TABLE t; ROLLBACK' ],
	[ 'a locked row', q{BEGIN; SELECT FROM pg_class WHERE relname = 't' FOR UPDATE; COMMIT} ],
	[ 'an update that is under way', 'BEGIN; GRANT SELECT ON t TO PUBLIC' ],
	[ 'a rewritten pg_class', 'VACUUM FULL pg_class' ],
	[ 'a row that is only on disk', 'CHECKPOINT', 'restart' ]);
for my $case (@cases)
{
	my ($name, $sql, $restart) = @$case;

	run("CREATE TABLE t (i int PRIMARY KEY); $sql");
	for my $server ($restart ? $standby : ($node, $standby))
	{
		my $file = $server->file_of('t', 'quiet');

		$server->restart if $restart;
		is(is_visited($server), 'clean', $server->name . ", $name: no visit");
		unlink $file or die "$file: $!";
		is(is_visited($server) . ' ' . $server->findings('kind, relation'),
			'findings, with a visit missing_file|public.t', 'but a missing file is found');
		Bgverify::write_bytes($file, 0, 'x');
	}
	run('COMMIT; DROP TABLE t');
	is($node->verify . $standby->verify, 'cleanclean', 'and closes with its table');
}

$session->{run}->('BEGIN; LOCK pg_class');
is($node->verify, 'clean', 'a lock on a healthy pg_class does not matter');
$session->{run}->('COMMIT');

my $shared = $node->file_of('pg_shdescription');
rename $shared, "$shared-aside" or die "$shared: $!";
is($node->verify . $node->findings('relation'), 'findingspg_catalog.pg_shdescription', q{a shared catalog's missing file is found too});
rename "$shared-aside", $shared or die "$shared: $!";
is($node->verify, 'clean', 'which closes');

$node->sql(q{UPDATE pg_database SET datcollate = 'no_SUCH' WHERE datname = 'quiet'});
like($node->verify('outcome, detail'), qr/^incomplete\|.*"quiet".*locale/, 'a database whose locale is gone will not open');

done_testing;
