# Each kind of damage to a cold page is mended from another node, on a primary
# and on a standby, and the rows then agree, also after a crash and a failover.
use strict;
use warnings;

use Bgverify;
use Peers;
use Test::More;

use constant PAGE => Bgverify::PAGE;

my ($primary, $standby) = Peers::launch(1);
my @tables = qw(flipped zeroed stale cut missing indexed toasted);

# The extension is not in this database.
$primary->sql('CREATE DATABASE app');
$primary->sql(join('', map { <<"SQL" } @tables) . <<'SQL', 'app');
CREATE TABLE $_ (id int PRIMARY KEY, payload text);
INSERT INTO $_ SELECT i, md5(i::text) FROM generate_series(1, @{[ /cut|missing/ ? 40_000 : 2000 ]}) i;
SQL
UPDATE toasted SET payload = (SELECT string_agg(md5(i::text), '') FROM generate_series(1, 2000) i) WHERE id = 1;
CREATE EXTENSION amcheck;
CREATE TABLE busy (id int PRIMARY KEY, n int, stop bool);
INSERT INTO busy VALUES (1, 0, false);
CREATE SEQUENCE counter;
VACUUM (FREEZE);
SQL
my $toast = $primary->sql(q{SELECT reltoastrelid::regclass FROM pg_class WHERE relname = 'toasted'}, 'app');
Peers::introduce($primary, $standby);

# Damages the node in every way.
sub damage
{
	my ($node) = @_;
	my %file = map { $_ => $node->file_of($_, 'app') } @tables, $toast, qw(indexed_pkey pg_proc);

	Peers::settle($primary, $standby);
	my $old = Bgverify::read_page($file{stale}, 0);
	$primary->sql(q{UPDATE stale SET payload = payload || '.' WHERE id = (SELECT min(id) FROM stale WHERE ctid < '(1,0)')}, 'app');
	Peers::settle($primary, $standby);
	$node->verify;
	$node->while_stopped(
		sub {
			Bgverify::flip_bit($file{flipped}, 3 .. 5);
			Bgverify::write_page($file{zeroed}, 2, "\0" x PAGE);
			Bgverify::write_page($file{stale}, 0, $old);
			truncate $file{cut}, 100.5 * PAGE or die "truncate: $!";
			unlink $file{missing} or die "unlink: $!";
			Bgverify::flip_bit($file{$_}, 1) for $toast, 'indexed_pkey';
			Bgverify::flip_bit($file{pg_proc}, 40);
		});
	$node->verify;
	return;
}

# Rows on the sound pages of a damaged table change throughout the repairs.
sub repair_while_writing
{
	my ($node, $giver) = @_;
	my $writer = $primary->session('app');

	is($node->sql(q{SELECT string_agg(kind, ' ' ORDER BY kind) FROM bgverify.findings}),
		'checksum checksum checksum checksum file_size fingerprint missing_file zeroed_page',
		$node->name . ': all damage is found');
	like($node->findings('advice'), qr/\A(.*run: SELECT \* FROM bgverify.repair\(\d+\);\n?)+\z/, 'its advice is to repair');
	$primary->sql('UPDATE busy SET n = 0, stop = false', 'app');
	$writer->{send}->(<<'SQL');
DO $$ DECLARE done bool := false; BEGIN WHILE NOT done LOOP
	UPDATE flipped SET payload = md5(payload) WHERE id = 1999;
	UPDATE busy SET n = n + 1 RETURNING stop INTO done;
	COMMIT;
	PERFORM pg_sleep(0.002);
END LOOP; END $$
SQL
	$primary->wait_for_sql('SELECT n > 0 FROM busy', 't', 'app');
	like(Peers::repair($node), qr/\A(t\|Wrote \d+ pages? from node "$giver".*\n?){8}\z/, 'and repaired from the other node');
	$primary->sql('UPDATE busy SET stop = true', 'app');
	is($writer->{run}->(''), '', 'no write failed');
	$writer->{finish}->();
	is($node->verify . $node->findings, 'clean', 'the node is clean');
	return;
}

sub agree
{
	my ($when, $expected, @nodes) = @_;

	for my $node (@nodes)
	{
		is(Peers::contents($node, 'app', @tables), $expected, $node->name . " has all rows $when");
		is($node->sql(qq{SELECT count(bt_index_check((t || '_pkey')::regclass, true)) FROM unnest('{@{[ join ',', @tables ]}}'::text[]) t}, 'app'),
			scalar @tables, 'and its indexes agree');
	}
	return;
}

my $contents;
for my $pair ([ $primary, $standby ], [ $standby, $primary ])
{
	my ($node, $giver) = @$pair;

	damage($node);
	repair_while_writing($node, $giver->name);
	$primary->wait_for_catchup($standby, 'replay', $primary->lsn('flush'));
	$contents = Peers::contents($giver, 'app', @tables);
	like($contents, qr/\A(?:(?:2000|40000)\|\w+\n?){7}\z/, 'no row is lost');
	agree('after the repair', $contents, $node);
	$_->stop('immediate') for $standby, $primary;
	$_->start for $primary, $standby;
	$primary->wait_for_catchup($standby, 'replay', $primary->lsn('flush'));
	agree('after a crash', $contents, $primary, $standby);
}

# No session can enter a database whose pg_class is bad.
my @catalogs = map { $primary->file_of($_, 'app') } qw(pg_class pg_tablespace_oid_index counter);
my $drawn = $primary->sql(q{SELECT max(nextval('counter')) FROM generate_series(1, 5)}, 'app');
$primary->while_stopped(
	sub {
		Bgverify::flip_bit($catalogs[0], 0 .. (-s $catalogs[0]) / PAGE - 1);
		Bgverify::flip_bit($catalogs[1], 1);
		Bgverify::flip_bit($catalogs[2], 0);
		unlink glob $catalogs[0] =~ s{\d+$}{pg_internal.init}r;
	});
like($primary->sql_error('SELECT 1', 'app'), qr/invalid page/, 'a database that cannot be entered');
$primary->verify;
like(Peers::repair($primary, "path = '" . ($catalogs[0] =~ s{.*/(?=base/)}{}r) . "'"), qr/^t\|/, 'its pg_class is repaired');
like(Peers::repair($primary), qr/\A(t\|.*\n?){2}\z/, 'then a shared catalog and a sequence');
cmp_ok($primary->sql(q{SELECT nextval('counter')}, 'app'), '>', $drawn, 'which repeats no value');
is($primary->verify . $primary->findings, 'clean', 'the primary is clean again');

Peers::settle($primary, $standby);
$primary->stop;
$standby->promote;
agree('after a failover', $contents, $standby);

done_testing();
