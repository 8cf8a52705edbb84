# No command or tool fails because bgverify is running.
use strict;
use warnings;

use Bgverify;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = Bgverify->launch('commands');
my $location = PostgreSQL::Test::Utils::tempdir;
$node->sql('CREATE ROLE plain CREATEDB; CREATE ROLE stranger');

my $visitor = q{SELECT pid FROM pg_stat_activity WHERE datname = 'victim' AND backend_type = 'bgverify visitor'};
$node->sql("CREATE TABLESPACE space LOCATION '$location'; GRANT ALL ON TABLESPACE space TO plain");
$node->sql('SET ROLE plain; CREATE DATABASE victim');
$node->sql(
	'CREATE TABLE t WITH (fillfactor = 10) AS SELECT generate_series(1, 20000) i;'
	  . 'CREATE INDEX ON t (i);' x 40,
	'victim');

# A visitor that sleeps in that database for as long as it is let.
$node->configure('bgverify.deep_interval' => '1s', 'bgverify.cost_delay' => '20ms', 'bgverify.cost_limit' => 100);
$node->sql('SELECT bgverify.start_pass()');
$node->wait_for_sql(q{SELECT true FROM bgverify.progress p JOIN pg_stat_activity USING (datid)
	WHERE phase = 'deep checks' AND p.datname = 'victim' AND backend_type = 'bgverify visitor'});
$node->configure('bgverify.cost_delay' => '60s');
ok($node->wait_for_sql(q{SELECT count(*) FROM pg_stat_activity WHERE backend_type LIKE 'bgverify%' AND backend_xmin IS NOT NULL}, 0),
	'no xmin is held during a sleep');

my $parked = $node->sql($visitor);
for my $command ('DROP DATABASE victim', 'CREATE DATABASE copy TEMPLATE victim', 'ALTER DATABASE victim RENAME TO x')
{
	like($node->sql_error("SET ROLE stranger; $command"), qr/must be owner|permission denied/, "refused: $command");
	is($node->sql($visitor), $parked, 'and the visitor stays');
}
for my $command (
	'CREATE DATABASE copy TEMPLATE victim',
	'ALTER DATABASE victim SET TABLESPACE space',
	'DROP DATABASE victim (FORCE)')
{
	Bgverify::wait_until('the visitor', sub { $node->sql($visitor) });
	is($node->sql_error("SET ROLE plain; $command"), '', "a visitor steps aside: $command");
}

$node->configure('bgverify.cost_delay' => 0, 'bgverify.enabled' => 'on', 'bgverify.pass_interval' => 0, 'bgverify.workers' => 2);
$node->sql('DROP DATABASE copy');
my $passes = $node->sql('SELECT passes_total FROM bgverify.metrics');
my $errors = '';
Bgverify::wait_until(
	'ten passes amid DDL',
	sub {
		$errors .= $node->sql_error(<<"SQL");
SET lock_timeout = '5s';
CREATE TABLE t (id int PRIMARY KEY) TABLESPACE space;
INSERT INTO t SELECT generate_series(1, 10000);
VACUUM FULL t;
ALTER TABLE t SET TABLESPACE pg_default;
DROP TABLESPACE space;
CREATE TABLESPACE space LOCATION '$location';
TRUNCATE t;
DROP TABLE t;
CREATE DATABASE a TEMPLATE template0;
ALTER DATABASE a RENAME TO b;
DROP DATABASE b;
DROP EXTENSION bgverify;
CREATE EXTENSION bgverify;
SQL
		return $node->sql("SELECT passes_total > $passes + 10 FROM bgverify.metrics") eq 't';
	});
is($errors, '', 'no command fails during back-to-back passes');
unlike($node->log_text, qr/opened \((error|warning)|health has changed/, 'and no alarm is raised');

# A suspect in a locked relation is a skip, until the lock is gone.
$node->configure('bgverify.enabled' => 'off', 'bgverify.deep_interval' => 0);
my $table = $node->create_table('t', 1000);
my $locker = $node->session;
$locker->{run}->('BEGIN; LOCK t');
is($node->verify, 'clean', 'a lock on a healthy table does not matter');
Bgverify::flip_bit($table, 2);
is($node->verify('outcome, pages_skipped'), 'incomplete|1', 'skipped is not clean');
$locker->{finish}->();
ok($node->wait_for_sql('SELECT first_block FROM bgverify.findings', 2), 'and is retried');
Bgverify::flip_bit($table, 2);
$node->verify;

# The stock tools, with passes running.
$node->configure('bgverify.enabled' => 'on');
$node->sql('DROP TABLESPACE space; CREATE DATABASE restored');
my $backup = $node->backup_dir . '/verified';
local $ENV{PGHOST} = $node->host;
local $ENV{PGPORT} = $node->port;
command_ok([ 'pg_basebackup', '-N', '-c', 'fast', '-D', $backup ], 'pg_basebackup');
command_ok([ 'pg_verifybackup', $backup ], 'pg_verifybackup');
command_ok([ 'pg_dump', '-Fc', '-f', "$backup.dump", 'postgres' ], 'pg_dump');
command_ok([ 'pg_restore', '-e', '-d', 'restored', "$backup.dump" ], 'pg_restore');
my $history = 'SELECT relation, closed_reason FROM bgverify.finding_history WHERE severity = $$error$$';
is($node->sql($history, 'restored'), 'public.t|verified', 'a dump has the history');
$node->stop;
command_ok([ 'pg_checksums', $node->data_dir ], 'pg_checksums');

SKIP:
{
	my $old_bindir = $ENV{BGV_OLD_BINDIR};
	skip 'BGV_OLD_BINDIR does not name an older major that has bgverify', 3 unless $old_bindir;
	my ($new_bindir) = grep { -x "$_/postgres" } split /:/, $ENV{PATH};
	my $old = do {
		local $ENV{PATH} = "$old_bindir:$ENV{PATH}";
		my $cluster = Bgverify->launch('old');

		Bgverify::flip_bit($cluster->create_table('t', 1000), 2);
		$cluster->verify;
		$cluster->stop;
		$cluster;
	};
	my $new = Bgverify->launch('new', extension => 0);

	$new->stop;
	chdir $new->basedir or die "chdir: $!";
	command_ok(
		[
			'pg_upgrade', '-N', '-b', $old_bindir, '-B', $new_bindir,
			'-d', $old->data_dir, '-D', $new->data_dir, '-s', $new->host,
			'-p', $old->port, '-P', $new->port
		],
		'pg_upgrade');
	$new->start;
	is($new->sql('SELECT relation FROM bgverify.finding_history'), 'public.t', 'history is carried over');
	is($new->verify('errors, warnings'), '1|0', 'and the new cluster is verified');
}

done_testing();
