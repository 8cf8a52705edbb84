# There is one version number, a mismatch is explained, and each released
# version can be updated to this one.
use strict;
use warnings;

use Bgverify;
use JSON::PP;
use PostgreSQL::Test::Utils;
use Test::More;

my ($version) = slurp_file('bgverify.control') =~ /^default_version = '(.+)'/m;
my @released = slurp_file('CHANGELOG.md') =~ /^## (\d\S*)/mg;
my $meta = decode_json(slurp_file('META.json'));

is($released[0], $version, 'version in CHANGELOG.md');
is($meta->{version}, $version, 'version in META.json');
is($meta->{provides}{bgverify}{version}, $version, 'version that it provides');
ok(-f $meta->{provides}{bgverify}{file}, 'the script that it names exists');
like(slurp_file('debian/changelog'), qr/\Abgverify \(\Q$version\E\)/,
	'version in debian/changelog');

my $node = Bgverify->launch('versions');
my $table = $node->create_table('t', 2000);
my $relabel = q{UPDATE pg_extension SET extversion = '%s' WHERE extname = 'bgverify'};

$node->sql(sprintf $relabel, '0.0.1');
for my $source (
	qw(status metrics progress findings endpoints relations),
	qw(verify_cluster() verify_relation('t') start_pass() pause() resume()),
	qw(acknowledge(1) test_alert() affected_rows(1) evidence(1) repair(1)))
{
	like(
		$node->sql_error("SELECT * FROM bgverify.$source"),
		qr/at version 0\.0\.1, but the loaded library is version \Q$version\E\n.*ALTER EXTENSION bgverify UPDATE/,
		"$source explains a mismatch");
}

$node->while_stopped(sub { Bgverify::flip_bit($table, 3) });
$node->configure('bgverify.enabled' => 'on');
ok(Bgverify::wait_until('the finding', sub { $node->log_text =~ /checksum failure.*public\.t\b/ }),
	'damage is found and logged during a mismatch');
is($node->sql('SELECT count(*) FROM bgverify.finding_history'),
	0, 'tables of another version are left alone');
$node->sql(sprintf($relabel, $version) . '; ALTER EXTENSION bgverify UPDATE');
ok($node->wait_for_sql('SELECT relation FROM bgverify.finding_history', 'public.t'),
	'history catches up after the update');

my $objects = <<'SQL';
SELECT concat_ws(' ', proname, pg_get_function_arguments(oid), pg_get_function_result(oid), prosrc, proacl)
FROM pg_proc WHERE pronamespace = 'bgverify'::regnamespace
UNION ALL
SELECT concat_ws(' ', relname, relacl, attname, atttypid::regtype)
FROM pg_class c JOIN pg_attribute ON attrelid = c.oid AND attnum > 0 AND NOT attisdropped
WHERE relnamespace = 'bgverify'::regnamespace
ORDER BY 1
SQL

for my $old (@released)
{
	$node->sql('CREATE DATABASE old');
	$node->sql(<<"SQL", 'old');
CREATE EXTENSION bgverify VERSION '$old';
INSERT INTO bgverify.finding_history (id, note) VALUES (7, 'kept');
INSERT INTO bgverify.pass_history (pass_id, outcome) VALUES (8, 'clean');
ALTER EXTENSION bgverify UPDATE;
SQL
	is( $node->sql(
			'SELECT id, note, pass_id, outcome FROM bgverify.finding_history, bgverify.pass_history',
			'old'),
		'7|kept|8|clean',
		"history survives the update from $old");
	is($node->sql($objects, 'old'), $node->sql($objects),
		"the update from $old gives what a fresh installation does");
	is($node->sql('SELECT open_errors FROM bgverify.status', 'old'),
		1, "the views work after the update from $old");
	$node->sql('DROP DATABASE old');
}

done_testing;
