# No setting of the cluster, a database or a role changes a verdict.
use strict;
use warnings;

use Bgverify;
use Test::More;

my $odd = Bgverify::use_odd_system();
my $node = Bgverify->launch('settings');
my $verdict = 'outcome, errors, warnings, detail';
my $columns = 'kind, datname, relation, first_block';

$node->sql('CREATE DATABASE tuned; CREATE DATABASE broken; CREATE ROLE plain');
my %files = map { $_ => $node->create_table($_, 2000, 'tuned') } qw(flipped zeroed removed);
my %catalogs = map { $_ => $node->file_of($_, 'broken') } qw(pg_class pg_class_oid_index);
my %original = map { $_ => Bgverify::read_bytes($_, 0, -s) } values %files, values %catalogs;
my $cache = $catalogs{pg_class} =~ s/\d+$/pg_internal.init/r;

my %faults = (
	'no damage' => sub { },
	'damaged tables' => sub {
		Bgverify::flip_bit($files{flipped}, 3);
		Bgverify::write_page($files{zeroed}, 4, "\0" x Bgverify::PAGE);
		unlink $files{removed};
	},
	'a damaged pg_class' => sub { Bgverify::flip_bit($catalogs{pg_class}, 0); unlink $cache },
	'a damaged catalog index' => sub { Bgverify::flip_bit($catalogs{pg_class_oid_index}, 0) },
	'a pg_class on which connecting panics' => sub {
		Bgverify::write_bytes($catalogs{pg_class}, 0, "\0" x -s $catalogs{pg_class});
		unlink $cache;
	});

sub verdicts
{
	my %verdicts;

	for my $fault (sort keys %faults)
	{
		$node->while_stopped($faults{$fault});
		$verdicts{$fault} = $node->verify($verdict) . "\n" . $node->findings($columns);
		$node->while_stopped(sub { Bgverify::write_bytes($_, 0, $original{$_}) for keys %original });
		$verdicts{"$fault, mended"} = $node->verify($verdict) . $node->findings;
	}
	return \%verdicts;
}

my $usual = verdicts();
is($usual->{'no damage'}, "clean|0|0|\n", 'a healthy cluster');
like($usual->{'damaged tables'}, qr/^findings\|3.*flipped.*removed.*zeroed/s, 'damaged tables');
like($usual->{'a damaged pg_class'}, qr/^checksum\|broken\|\|0$/m, 'a damaged pg_class');

# Each setting that a database can have, as far from its default as it goes.
my $extremes = <<'SQL';
SELECT name, CASE vartype WHEN 'bool' THEN (NOT setting::bool)::text
	WHEN 'enum' THEN enumvals[cardinality(enumvals)]
	ELSE CASE setting WHEN min_val THEN '1' ELSE min_val END END
FROM pg_settings WHERE context IN ('user', 'superuser') AND vartype <> 'string' AND name !~ '^(debug|log)_|^trace'
UNION ALL VALUES ('session_authorization', 'plain'), ('role', 'plain'), ('log_min_messages', 'panic'),
	('search_path', 'nowhere'), ('client_encoding', 'MULE_INTERNAL'), ('statement_timeout', '1')
SQL
for my $target ('DATABASE tuned', 'DATABASE broken', 'ROLE CURRENT_USER IN DATABASE template0')
{
	$node->psql('postgres',
		"SELECT format('ALTER $target SET %I = %L', k, v) FROM ($extremes) s (k, v) \\gexec",
		on_error_stop => 0);
}
cmp_ok($node->sql('SELECT min(cardinality(setconfig)) FROM pg_db_role_setting'), '>', 100, 'the settings are set');
is_deeply(verdicts(), $usual, 'settings of databases and roles change no verdict');

$node->sql('ALTER DATABASE tuned RESET ALL; ALTER DATABASE broken RESET ALL');
$node->append_conf('postgresql.conf', <<'CONF');
log_min_messages = panic
ignore_system_indexes = on
zero_damaged_pages = on
ignore_checksum_failure = on
exit_on_error = on
quote_all_identifiers = on
CONF
is_deeply(verdicts(), $usual, q{nor do the cluster's});
Bgverify::flip_bit($files{flipped}, 3);
$node->sql('CREATE EXTENSION bgverify', 'tuned');
is($node->sql(q{SELECT relation FROM bgverify.verify_relation('flipped')}, 'tuned'), 'public.flipped', q{nor a session's});
Bgverify::flip_bit($files{flipped}, 3);
unlike($node->log_text, qr/PANIC/, 'no visit took the server down');

# The sweeper cannot finish a pass without memory for its plan.
$node->append_conf('postgresql.conf', "dynamic_shared_memory_type = mmap\nbgverify.enabled = on\nbgverify.pass_interval = 0");
$node->restart;
is($node->sql('SELECT up FROM bgverify.metrics'), 1, 'a working sweeper is up');
chmod 0500, $node->data_dir . '/pg_dynshmem';
ok($node->wait_for_sql(q{SELECT reason ~ 'has stopped' AND heartbeat > now() - interval '10 s' AND count = 1
		FROM bgverify.status, (SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'bgverify reporter') a}),
	'one that fails has stopped');
like($node->sql_error(q{SET statement_timeout = '60s'; SELECT bgverify.verify_cluster()}), qr/worker has stopped/,
	'and its failures are counted, though none is logged');
chmod 0700, $node->data_dir . '/pg_dynshmem';

# After a failed fsync the server must crash, whichever process met it.
$node->append_conf('postgresql.conf', 'bgverify.enabled = off');
$node->restart;
my $session = $node->session;
$session->{run}->('SELECT 1');
Bgverify::write_bytes("$odd/panic", 0, 'on');
$session->{send}->('SELECT bgverify.verify_cluster(false)');
ok(Bgverify::wait_until('the PANIC', sub { $node->log_text =~ /PANIC: +could not fsync/ }),
	'any other PANIC of a visitor stands');
$session->{finish}->();

done_testing;
