# Over seeded random damage, whatever amcheck reports bgverify reports, and
# nothing crashes.  BGV_TRIALS and BGV_SEED give other runs.
use strict;
use warnings;

use Bgverify;
use Pages;
use Test::More;

my $trials = $ENV{BGV_TRIALS} // 40;
my $node = Bgverify->launch('oracle', checksums => 0);

$node->sql(<<"SQL");
CREATE EXTENSION amcheck;
SELECT setseed(0);
SELECT replace(\$\$
	CREATE TABLE t_ (id int PRIMARY KEY, kind int, name text, price numeric, body text) WITH (fillfactor = 90);
	CREATE INDEX t__kind ON t_ (kind);
	CREATE INDEX t__name ON t_ (name, price DESC);
	INSERT INTO t_ SELECT i, nullif(i % 7, 0), md5(i::text), i / 8.0,
		CASE i % 100 WHEN 0 THEN repeat('ab', 2000) WHEN 1 THEN (SELECT string_agg(md5(random()::text), '') FROM generate_series(1, 150)) END
	FROM generate_series(1, 500) i\$\$, 't_', 't' || n) FROM generate_series(0, $trials) n \\gexec
SELECT format('UPDATE t%s SET body = id WHERE id %% 20 = 5', n), format('DELETE FROM t%s WHERE id %% 30 = 7', n),
	CASE WHEN n % 2 = 0 THEN format('VACUUM t%s', n) ELSE format('SELECT FROM t%s', n) END
FROM generate_series(0, $trials) n \\gexec
SQL

my %files;
for (split /\n/, $node->sql(<<'SQL'))
SELECT t.relname, pg_relation_filepath(c) FROM pg_class t, LATERAL (
	SELECT unnest(ARRAY[t.oid, t.oid, t.reltoastrelid]) UNION ALL
	SELECT indexrelid FROM pg_index WHERE indrelid IN (t.oid, t.reltoastrelid)) files (c)
WHERE t.relname ~ '^t\d+$' ORDER BY c
SQL
{
	my ($table, $path) = split /\|/;
	push @{ $files{$table} }, $node->data_dir . "/$path";
}

# Most bytes of a page say nothing that can be wrong, so these aim at the rest.
sub place_in
{
	my ($page) = @_;
	my @items = grep { $_->[1] && $_->[0] + $_->[1] <= 8192 } Pages::items($page);
	my $item = $items[ rand @items ];
	my $aim = rand;

	return 10 + int rand 38 if $aim < 0.1 || !$item;
	return 8176 + int rand 16 if $aim < 0.2;
	return 24 + int rand 4 * @items if $aim < 0.35;
	return $item->[0] + int rand($aim < 0.75 && $item->[1] > 24 ? 24 : $item->[1]);
}

sub damage
{
	my ($table) = @_;
	my $file = $files{$table}[ rand @{ $files{$table} } ];
	my $blocks = (-s $file) / 8192;
	my $block = int rand $blocks;
	my $page = Bgverify::read_page($file, $block);
	my $at = place_in($page);
	my $how = rand;

	if    ($how < 0.05) { $page = Bgverify::read_page($file, int rand $blocks) }
	elsif ($how < 0.6)  { vec($page, 8 * $at + int rand 8, 1) ^= 1 }
	else                { vec($page, $_, 8) = $how < 0.7 ? 0 : int rand 256 for $at .. $at + rand 4 }
	Bgverify::write_page($file, $block, substr $page, 0, 8192);
	return "$file block $block byte $at";
}

my %damage;
$node->while_stopped(
	sub {
		srand($ENV{BGV_SEED} // 1);
		$damage{"t$_"} = damage("t$_") for 1 .. $trials;
	});

# bgverify goes first, as amcheck sets hints, and can crash.
my %found = map { split /\|/, $_, 2 } split /\n/, $node->sql(<<"SQL");
SET client_min_messages = error;
SELECT 't' || n, min(f.kind || ': ' || f.detail)
FROM generate_series(0, $trials) n, bgverify.verify_relation(('t' || n)::regclass, false, deep => true) f GROUP BY n
SQL
unlike($node->log_text, qr/terminated by signal/, 'bgverify crashes on none');

# As pg_amcheck --heapallindexed does, for each table and index.
my %reported;
my $crashes = 0;
for my $table (sort keys %files)
{
	my $family = "SELECT unnest(ARRAY[oid, reltoastrelid]) FROM pg_class WHERE relname = '$table'";
	my ($status, $out, $error) = $node->psql('postgres', "SET statement_timeout = '2s'; "
		  . "SELECT msg FROM ($family) r (oid), verify_heapam(oid, check_toast => true) LIMIT 1; "
		  . "SELECT FROM pg_index, bt_index_check(indexrelid, true) WHERE indrelid IN ($family)");

	$reported{$table} = $out . $error if $status || $out =~ /\w/;
	next if $error !~ /connection/;
	$crashes++;
	$node->wait_for_sql('SELECT true');
}

ok(!$found{t0} && !$reported{t0}, 'neither reports the healthy twin');
cmp_ok(scalar keys %reported, '>', $trials / 4, 'amcheck sees much of the damage');
is(join("\n", map { "$_ ($damage{$_}): $reported{$_}" } grep { !$found{$_} } sort keys %reported), '', 'bgverify sees all of that');
diag sprintf '%d damaged tables: amcheck reports %d and crashes on %d of them, bgverify reports %d', $trials,
  scalar keys %reported, $crashes, scalar keys %found if $ENV{BGV_TRIALS};

done_testing();
