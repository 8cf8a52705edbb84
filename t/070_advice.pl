# The command in each finding's advice is correctly quoted, keeps the data, and
# closes the finding.
use strict;
use warnings;

use Bgverify;
use Test::More;

my $node = Bgverify->launch('advice');
my $schema = q{"it's odd"};
$node->sql(<<"SQL");
CREATE SCHEMA $schema;
SET search_path = $schema;
CREATE TABLE "a ""t""" (id int CONSTRAINT "Key" PRIMARY KEY, span int4range, body text,
	CONSTRAINT "No overlap" EXCLUDE USING gist (span WITH &&));
ALTER TABLE "a ""t""" ALTER body SET STORAGE EXTERNAL;
INSERT INTO "a ""t""" SELECT i, int4range(i, i + 1), repeat('x', CASE i WHEN 1 THEN 50000 ELSE 9 END)
	FROM generate_series(1, 2000) i;
CREATE INDEX "Meta" ON "a ""t""" (id);
CREATE INDEX "Zeroed" ON "a ""t""" (id);
CREATE INDEX "Gone" ON "a ""t""" (id);
CREATE INDEX "Empty" ON "a ""t""" (id);
CREATE TABLE "Map" AS SELECT generate_series(1, 2000) AS id;
CREATE TABLE "Space" AS TABLE "Map";
CREATE TABLE "Rows" AS TABLE "Map";
CREATE MATERIALIZED VIEW "View" AS TABLE "Map";
CREATE MATERIALIZED VIEW "Wide" AS SELECT string_agg(md5(id::text), '') FROM "Map";
CREATE UNLOGGED TABLE "Unlogged" (id int CONSTRAINT "Unlogged key" PRIMARY KEY);
INSERT INTO "Unlogged" TABLE "Map";
CREATE SEQUENCE "Counter";
VACUUM "a ""t""", "Map", "Space";
SQL

sub file { return $node->file_of(qq{$schema."$_[0]"}) }

sub toast_of
{
	my ($name) = @_;
	return $node->sql(
		"SELECT reltoastrelid::regclass FROM pg_class WHERE relname = '$name'");
}

sub contents
{
	return $node->sql(
		join '',
		map { qq{SELECT md5(string_agg(r::text, '' ORDER BY r::text)) FROM $schema."$_" r;} }
		  'a ""t""', qw(Map Space View Wide Unlogged));
}

sub flip
{
	my ($block) = @_;
	return sub { Bgverify::flip_bit($_[0], $block) };
}

my $concurrently = qr/^REINDEX INDEX CONCURRENTLY /;
my $plainly = qr/^REINDEX INDEX (?!CONCURRENTLY)/;
my @cases = (
	[ 'an index', file('Key'), flip(2), $concurrently ],
	[ 'a TOAST index', $node->file_of(toast_of('a "t"') . '_index'), flip(1), $concurrently ],
	[ 'an exclusion constraint', file('No overlap'), flip(1), $plainly ],
	[ 'a catalog index', $node->file_of('pg_description_o_c_o_index'), flip(1), $plainly ],
	[ 'a metapage', file('Meta'), flip(0), $plainly ],
	[ 'a zeroed metapage', file('Zeroed'), sub { Bgverify::write_page($_[0], 0, "\0" x 8192) }, $plainly ],
	[ 'a missing index', file('Gone'), sub { unlink $_[0] }, $plainly ],
	[ 'an emptied index', file('Empty'), sub { truncate $_[0], 0 }, $plainly ],
	[ 'an init fork', file('Unlogged key') . '_init', flip(0), $plainly ],
	[ 'a visibility map', file('Map') . '_vm', flip(0), qr/pg_truncate_visibility_map/ ],
	[ 'a free space map', file('Space') . '_fsm', flip(2), qr/^VACUUM FULL / ],
	[ 'a materialized view', file('View'), flip(1), qr/^REFRESH MATERIALIZED VIEW / ],
	[ 'the TOAST of one', $node->file_of(toast_of('Wide')), flip(1), qr/^REFRESH .*"Wide"/ ]);

# The advice for the finding in a file.
sub advice_for
{
	my ($file) = @_;
	my $path = substr $file, 1 + length $node->data_dir;
	return $node->sql("SELECT advice FROM bgverify.findings WHERE path = '$path'");
}

my $contents = contents();
is($node->verify . $node->findings, 'clean', 'a healthy cluster needs no advice');
$node->while_stopped(sub { $_->[2]->($_->[1]) for @cases });
$node->verify;
is($node->sql('SELECT count(*) FROM bgverify.findings'), scalar @cases, 'each fault is found');

for my $case (@cases)
{
	my ($name, $file, undef, $expected) = @$case;
	my $advice = advice_for($file);
	my ($command) = $advice =~ /run: (.*)$/;

	like($command, $expected, "$name: the command fits");
	ok(index($node->log_text, $advice) >= 0, "$name: the log has the advice");
	unlike($node->sql_error($command), qr/ERROR/, "$name: the command runs");
}
is($node->verify . $node->findings, 'clean', 'the commands close every finding');
is(contents(), $contents, 'and no row has changed');

# Only the deep checks see a map that is sound but wrong.
my $map = file('Space') . '_vm';
$node->sql(qq{VACUUM (FREEZE) $schema."Space"; CHECKPOINT});
my $old_map = Bgverify::read_page($map, 0);
$node->sql(qq{DELETE FROM $schema."Space" WHERE id = 1});
$node->while_stopped(sub { Bgverify::write_page($map, 0, $old_map) });
my $deep = qq{SELECT kind FROM bgverify.verify_relation(\$\$$schema."Space"\$\$, false, true)};
is($node->sql($deep), 'visibility_map', 'an older visibility map is found');
$node->sql(advice_for($map) =~ /run: (.*)$/);
is($node->sql($deep), '', 'its command closes it');

my $control = $node->data_dir . '/global/pg_control';
Bgverify::write_bytes($control, 40, Bgverify::read_bytes($control, 40, 1) ^ "\x01");
$node->verify;
like(advice_for($control), qr/do not stop it.*run: CHECKPOINT;$/, 'a damaged control file');
$node->sql(advice_for($control) =~ /run: (.*)$/);
is($node->verify . $node->findings, 'clean', 'its command closes it');

my ($rows, $counter) = map { file($_) } qw(Rows Counter);
$node->sql(qq{SELECT count(*) FROM $schema."Rows"; CHECKPOINT});
Bgverify::flip_bit($rows, 1);
$node->verify;
like(advice_for($rows), qr/do not restart.*run: SELECT .* bgverify\.repair/, 'a page that memory holds');
like($node->sql(advice_for($rows) =~ /run: (.*)$/), qr/^t\|/, 'its command repairs it');
is($node->findings, '', 'and closes it');

# Where only a restore helps, there is no command to paste.
$node->backup('good');
$node->while_stopped(sub { Bgverify::flip_bit($_, 0) for $rows, $counter });
$node->verify;
like(advice_for($rows), qr/affected_rows.*restore/, 'lost rows call for a restore');
like(advice_for($counter), qr/highest value in use/, 'a sequence is to be made again');
unlike($node->findings('advice'), qr/run:|zero_damaged|DROP|TRUNCATE|DELETE/, 'neither destroys data');
$node->while_stopped(
	sub {
		for my $file ($rows, $counter)
		{
			my $copy = $node->backup_dir . '/good' . substr $file, length $node->data_dir;
			Bgverify::write_page($file, 0, Bgverify::read_page($copy, 0));
		}
	});
is($node->verify . $node->findings, 'clean', 'restored pages close them');

done_testing();
