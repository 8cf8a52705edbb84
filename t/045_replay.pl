# Whatever a standby's visitor is doing, replay does not wait for it for long.
use strict;
use warnings;

use Bgverify;
use Test::More;

my $primary = Bgverify->launch('primary');

# On a standby, this index's function sleeps until the check gives it up.
$primary->sql('CREATE DATABASE busy');
$primary->sql(<<'SQL', 'busy');
CREATE FUNCTION endless(i int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
BEGIN
	PERFORM pg_sleep(1000) WHERE pg_is_in_recovery();
	RETURN i;
END $$;
CREATE TABLE t AS SELECT 1 AS i;
CREATE INDEX ON t (endless(i));
CREATE TABLE other AS SELECT generate_series(1, 1000) i;
SQL

# With this setting the server itself would never end the wait.
my $standby = $primary->launch_standby('standby', 'max_standby_streaming_delay = -1');
my %conflicts = (
	'a lock' => [ 'ALTER TABLE t ADD j int', 'busy' ],
	'a snapshot' => [ 'DELETE FROM other; VACUUM (TRUNCATE off) other', 'busy' ],
	'the database' => [ 'DROP DATABASE busy', 'postgres' ]);

for my $conflict (sort keys %conflicts)
{
	my $caller = $standby->session;

	$primary->wait_for_catchup($standby, 'replay', $primary->lsn('flush'));
	$caller->{send}->('SELECT errors FROM bgverify.verify_cluster(false, deep => true)');
	$standby->wait_for_sql(q{SELECT backend_type FROM pg_stat_activity WHERE wait_event = 'PgSleep'}, 'bgverify visitor');
	$primary->sql(@{ $conflicts{$conflict} });
	$primary->sql('SELECT pg_switch_wal()');
	ok($standby->wait_for_sql(q{SELECT pg_last_wal_replay_lsn() >= '} . $primary->lsn('flush') . q{'}),
		"replay needs $conflict, and gets it");
	is($caller->{run}->(''), 0, 'and nothing is found');
	$caller->{finish}->();
}

done_testing();
