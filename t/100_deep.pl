# Deep checks find sound pages that say impossible things.  Each case is built
# twice, and only one of the twins is damaged.
use strict;
use warnings;

use Bgverify;
use Pages;
use Test::More;

# The WAL would show the older files first.
my $node = Bgverify->launch('deep', checksums => 0, conf => 'bgverify.follow_wal = off');
$node->sql('CREATE EXTENSION pg_surgery');

my $rows = 'CREATE TABLE $t (id int PRIMARY KEY, body text); '
  . 'INSERT INTO $t SELECT i, md5(i::text) FROM generate_series(1, 2000) i;';
my $toasted = 'CREATE TABLE $t (id int PRIMARY KEY, body text); ALTER TABLE $t ALTER body SET STORAGE EXTERNAL; '
  . q{INSERT INTO $t SELECT i, repeat('x', 9000) FROM generate_series(1, 5) i;};
my $hot = 'CREATE TABLE $t (id int PRIMARY KEY, n int); INSERT INTO $t VALUES (1, 1), (2, 2); UPDATE $t SET n = 0;';
my $wide = 'CREATE TABLE $t (id int, p point, a int[]); '
  . 'INSERT INTO $t SELECT i, point(i, i % 97), ARRAY[i, 0] FROM generate_series(1, 20000) i;';

# These two change the given row of a table, or block of an index.
sub row
{
	my ($block, $offset, $at, $bytes) = @_;
	return sub { Pages::patch_tuple($_[0]{''}, $block, $offset, $at, $bytes) };
}

sub index_page
{
	my ($block, $at, $bytes) = @_;
	return sub { Bgverify::write_bytes($_[0]{_i} // $_[0]{_pkey}, $block * 8192 + $at, $bytes) };
}

sub cut_index
{
	return truncate $_[0]{_i}, (-s $_[0]{_i}) - $_[1] * 8192;
}

# "old" names the file that is put back as it was before the "then" statements,
# which the healthy twin runs too.  "sql" and "edit" damage the other.
my @cases = (
	noisy_xmin => { make => $rows, edit => row(3, 5, 0, pack 'V', 0x7654_3210), want => 'heap||3|xmin outside' },
	noisy_xmax => {
		make => $rows,
		edit => sub { row(3, 5, 4, pack 'V', 0x7654_3210)->(@_); row(3, 5, 20, pack 'v', 0x0102)->(@_) },
		want => 'heap||3|xmax outside'
	},
	multixact => {
		make => $rows,
		edit => sub { row(3, 5, 4, pack 'V', 999)->(@_); row(3, 5, 20, pack 'v', 0x1102)->(@_) },
		want => 'heap||3|range of multixact'
	},
	frozen_ahead => {
		make => $rows,
		sql => q{UPDATE pg_class SET relfrozenxid = xid(pg_current_xact_id()) WHERE relname = '$t'},
		want => 'heap||0|xmin outside'
	},
	frozen_in_future => {
		make => $rows,
		sql => q{UPDATE pg_class SET relfrozenxid = '9999999' WHERE relname = '$t'},
		want => 'heap||0|xmin outside'
	},
	denied_hint => {
		make => $hot . 'BEGIN; INSERT INTO $t VALUES (3); ROLLBACK;',
		edit => row(0, 5, 20, pack 'v', 0x0901),
		want => 'heap||0|commit log denies'
	},
	columns => { make => $rows, edit => row(1, 1, 18, pack 'v', 9), want => 'heap||1|more columns' },
	chain => { make => $hot, edit => row(0, 1, 18, pack 'v', 2), want => 'heap||0|disagree' },
	zero_length => {
		make => q{CREATE TABLE $t AS SELECT repeat('x', 200) body FROM generate_series(1, 100)},
		edit => row(1, 2, 24, "\0\0\0\0"),
		want => 'heap||1|column 1 of row \(1,2\) has an impossible length'
	},
	short_value => { make => $rows, edit => row(1, 2, 28, "\x21"), want => 'heap||1|longer than its values' },
	compressed => {
		make => q{CREATE TABLE $t AS SELECT repeat('abc', 3000) body},
		edit => row(0, 1, 32, "\xFF" x 8),
		want => 'heap||0|cannot be decompressed'
	},
	compressed_apart => {
		make => q{CREATE TABLE $t AS SELECT string_agg(repeat(md5(i::text), 9), '') body FROM generate_series(1, 300) i},
		edit => sub { Pages::patch_tuple($_[0]{toast}, 0, 1, 40, "\xFF" x 8) },
		want => 'heap||0|cannot be decompressed'
	},
	array => {
		make => 'CREATE TABLE $t AS SELECT ARRAY[1, 2, 3] a; CREATE INDEX $t_i ON $t (a)',
		edit => row(0, 1, 37, pack 'V', 1_000_000),
		want => 'heap||0|no valid array'
	},
	jsonb => {
		make => q{CREATE TABLE $t AS SELECT '{"a": [1, "b"]}'::jsonb j},
		edit => row(0, 1, 25, "\x7F"),
		want => 'heap||0|no valid jsonb'
	},
	lost_chunk => {
		make => $toasted,
		sql => q{SELECT heap_force_kill(reltoastrelid, ARRAY['(1,3)'::tid]) FROM pg_class WHERE relname = '$t'},
		want => 'heap||0|column 2 of row \(0,2\) lacks chunk 1'
	},
	lost_last_chunk => {
		make => $toasted,
		sql => q{SELECT heap_force_kill(reltoastrelid, ARRAY['(1,1)'::tid]) FROM pg_class WHERE relname = '$t'},
		want => 'heap||0|lacks chunk 4'
	},
	visible => {
		make => $rows . 'VACUUM $t',
		old => '_vm',
		then => 'DELETE FROM $t WHERE id = 500',
		want => 'visibility_map|||block 4 .* all-visible'
	},
	frozen => {
		make => $rows . 'VACUUM FREEZE $t',
		old => '_vm',
		then => 'SELECT FROM $t WHERE id = 500 FOR UPDATE',
		want => 'visibility_map|||block 4 .* all-frozen'
	},
	no_entry => {
		make => $rows,
		old => '_pkey',
		then => 'INSERT INTO $t VALUES (0)',
		want => 'index|_pkey||row \(16,81\) has no entry'
	},
	no_partial_entry => {
		make => 'CREATE TABLE $t (s text); CREATE INDEX $t_i ON $t (upper(s)) WHERE length(s) > 1',
		old => '_i',
		then => q{INSERT INTO $t VALUES ('a'), ('bc')},
		want => 'index|_i||row \(0,2\) has no entry'
	},
	no_row => {
		make => $rows,
		old => '_pkey',
		then => 'DELETE FROM $t WHERE id = 7; VACUUM (INDEX_CLEANUP ON) $t',
		want => 'index|_pkey|1|row \(0,7\), which the table does not have'
	},
	wrong_row => { make => $rows, edit => row(0, 7, 24, pack 'V', 9999), want => 'index|_pkey|1|\(0,7\), which has another key' },
	wrong_include => {
		make => 'CREATE TABLE $t AS SELECT 1 a, 2 b; CREATE INDEX $t_i ON $t (a) INCLUDE (b)',
		edit => row(0, 1, 28, "\x03"),
		want => 'index|_i|1|another key'
	},
	duplicates => {
		make => $rows,
		sql => q{UPDATE pg_index SET indisunique = false WHERE indrelid = '$t'::regclass; }
		  . q{INSERT INTO $t VALUES (366, 'again'), (1500, 'again'); }
		  . q{UPDATE pg_index SET indisunique = true WHERE indrelid = '$t'::regclass},
		want => 'index|_pkey|\d+|uniqueness is violated'
	},
	order => {
		make => $rows,
		sql => q{UPDATE pg_index SET indoption = '3' WHERE indrelid = '$t'::regclass},
		want => 'index|_pkey|\d+|out of order'
	},
	right_link => { make => $rows, edit => index_page(1, 8180, pack 'V', 4), want => 'index|_pkey|1|left link does not lead back' },
	downlink => {
		make => $rows,
		edit => sub { Pages::patch_tuple($_[0]{_pkey}, 3, 2, 2, pack 'v', 5) },
		want => 'index|_pkey|3|out of order with the parent'
	},
	root => { make => $rows, edit => index_page(0, 32, pack 'V', 2), want => 'index|_pkey|0|root is block 2' },
	gin_order => {
		make => $wide . 'CREATE INDEX $t_i ON $t USING gin (a)',
		edit => sub { Pages::patch_tuple($_[0]{_i}, Pages::gin_entry_leaf($_[0]{_i}), 5, 8, pack 'V', 999_999) },
		want => 'index|_i|\d+|out of order'
	},
	no_column => {
		make => $rows,
		sql => q{DELETE FROM pg_attribute WHERE attrelid = '$t'::regclass AND attname = 'body'},
		want => 'catalog|||cannot be opened: .*missing 1 attribute'
	},
	no_index_row => {
		make => $rows,
		sql => q{DELETE FROM pg_index WHERE indrelid = '$t'::regclass},
		want => 'catalog|_pkey||no row in pg_index'
	},
	no_index_column => {
		make => $rows,
		sql => q{DELETE FROM pg_attribute WHERE attrelid = '$t_pkey'::regclass},
		want => 'catalog|_pkey||cannot be opened'
	});

my %columns = (btree => 'id', hash => 'id', gist => 'p', spgist => 'p', gin => 'a', brin => 'id');
for my $type (sort keys %columns)
{
	my $make = $wide . "CREATE INDEX \$t_i ON \$t USING $type ($columns{$type})";

	push @cases, "cut_$type" => {
		make => $make,
		edit => sub { cut_index($_[0], $type eq 'hash' ? 30 : $type eq 'brin' ? 1 : 9) },
		want => 'index|_i|\d+|beyond the end of the file'
	};
	next if $type eq 'brin';
	push @cases, "stale_$type" => {
		make => $make,
		old => '_i',
		then => 'DELETE FROM $t WHERE id = 7; VACUUM (INDEX_CLEANUP ON) $t',
		want => 'index|_i|\d+|row \(0,7\), which the table does not have'
	};
}
push @cases, stale_posting_tree => {
	make => 'CREATE TABLE $t AS SELECT i, ARRAY[0] a FROM generate_series(1, 30000) i; CREATE INDEX $t_i ON $t USING gin (a)',
	old => '_i',
	then => 'DELETE FROM $t WHERE i = 29000; VACUUM (INDEX_CLEANUP ON) $t',
	want => 'index|_i|\d+|which the table does not have'
};
my %cases = @cases;
my @names = sort keys %cases;

# The statements of one kind, for these twins of all cases.
sub run_all
{
	my ($kind, @twins) = @_;
	my $sql = '';

	for my $name (grep { $cases{$_}{$kind} } @names)
	{
		$sql .= ($cases{$name}{$kind} =~ s/\$t/${_}_$name/gr) . ";\n" for @twins;
	}
	return $node->sql("$sql CHECKPOINT");
}

run_all('make', 'good', 'bad');
my %files;
for (split /\n/, $node->sql(<<'SQL'))
SELECT t.relname, CASE WHEN c.relkind = 't' THEN 'toast' ELSE substr(c.relname, length(t.relname) + 1) END,
	pg_relation_filepath(c.oid)
FROM pg_class t JOIN pg_class c ON c.oid IN (t.oid, t.reltoastrelid) OR c.relname IN (t.relname || '_i', t.relname || '_pkey')
WHERE t.relname LIKE 'bad\_%' AND t.relkind = 'r'
SQL
{
	my ($table, $part, $path) = split /\|/;

	$files{ $table =~ s/^bad_//r }{$part} = $node->data_dir . "/$path";
}
$_->{_vm} = "$_->{''}_vm" for values %files;
my %old = map { $_ => Bgverify::read_bytes($_, 0, -s $_) }
  map { $files{$_}{ $cases{$_}{old} } } grep { $cases{$_}{old} } @names;
run_all('then', 'good', 'bad');
run_all('sql', 'bad');
$node->while_stopped(
	sub {
		unlink keys %old;
		Bgverify::write_bytes($_, 0, $old{$_}) for keys %old;
		$cases{$_}{edit}->($files{$_}) for grep { $cases{$_}{edit} } @names;
	});

my $deep_pass = 'SELECT outcome FROM bgverify.verify_cluster(false, deep => true)';
is($node->verify('outcome, deep'), 'clean|f', 'a plain pass sees none of it');
is($node->sql($deep_pass), 'findings', 'a deep pass does');
is($node->sql(q{SELECT count(*) FROM pg_extension WHERE extname IN ('amcheck', 'pg_visibility')}), 0,
	'with nothing installed');

my %found;
for (split /\n/, $node->findings(q{substr(relation, 8), kind, first_block, detail}))
{
	my ($table, $part, $kind, $rest) = /^(\w+?)(_pkey|_i|)\|(\w+)\|(.*)/;

	$found{$table} .= "$kind|$part|$rest\n";
}
for my $name (@names)
{
	my ($kind, $part, $block, $detail) = split /\|/, $cases{$name}{want};

	like(delete $found{"bad_$name"}, qr/\A$kind\|$part\|$block\|.*$detail.*\n\z/, $name);
}
is_deeply(\%found, {}, 'nothing else is found, and no healthy twin');

my $ids = $node->findings('id');
$node->verify;
$node->restart;
is($node->findings('id'), $ids, 'they stay open over a plain pass and a restart');
$node->sql($deep_pass);
is($node->findings('id'), $ids, 'and over a deep pass');

sub deep_check
{
	return $node->sql("SELECT kind, relation FROM bgverify.verify_relation('$_[0]', false, deep => true)");
}

sub finding_of
{
	return $node->sql("SELECT $_[1] FROM bgverify.findings WHERE relation = 'public.$_[0]'");
}

is(deep_check('bad_no_column'), 'catalog|public.bad_no_column', 'verify_relation() needs no sound catalog entry');
like(finding_of('bad_no_row_pkey', 'advice'), qr/lost rows.*run: REINDEX INDEX CONCURRENTLY/, 'advice for an absent row');
like(finding_of('bad_order_pkey', 'advice'), qr/may have let duplicates in.*run: REINDEX/, 'for a unique index out of order');

my ($command) = finding_of('bad_duplicates_pkey', 'advice') =~ /^Several rows.*REINDEX fails.* run: (.*)/;
is( join(' ', sort split /\n/, $node->sql($command)),
	'(12,60)|{"id": 1500} (16,81)|{"id": 366} (16,82)|{"id": 1500} (3,6)|{"id": 366}',
	'the advice for duplicates lists them');
is($node->sql('SELECT count(*) FROM bgverify.affected_rows(' . finding_of('bad_order_pkey', 'id') . ')'),
	0, 'where there are none, it lists none');
like($node->sql_error("CREATE ROLE clerk; GRANT EXECUTE ON FUNCTION bgverify.affected_rows TO clerk; SET ROLE clerk; $command"),
	qr/permission denied for table/, 'and only to those who may read the table');
$node->sql(q{DELETE FROM bad_duplicates WHERE ctid = '(16,81)'});
is(deep_check('bad_duplicates_pkey'), 'index|public.bad_duplicates_pkey', 'the finding stays while one is left');
$node->sql(q{DELETE FROM bad_duplicates WHERE ctid = '(16,82)'});
is(deep_check('bad_duplicates_pkey'), '', 'and closes with the last');

$node->sql(<<'SQL');
REINDEX TABLE bad_no_entry;
UPDATE pg_index SET indoption = '0' WHERE indrelid = 'bad_order'::regclass;
DELETE FROM bad_lost_chunk WHERE id = 2;
CREATE EXTENSION pg_visibility;
SELECT pg_truncate_visibility_map('bad_visible');
SQL
$node->sql($deep_pass);
is(finding_of("bad_$_", 'id'), '', "$_ closes once mended") for qw(no_entry_pkey order_pkey lost_chunk visible);

# Another language under the same name, as an upgrade of the C library brings it.
SKIP:
{
	local $ENV{LOCPATH} = PostgreSQL::Test::Utils::tempdir();
	my $define = sub { PostgreSQL::Test::Utils::run_log([ qw(localedef -f UTF-8 -i), @_, "$ENV{LOCPATH}/xx_XX.UTF-8" ]) };

	skip 'localedef or its sources are missing', 2 unless -e '/usr/share/i18n/locales/cs_CZ' && $define->('en_US');
	my $sorted = Bgverify->launch('sorted');
	my $words = q{SELECT kind, relation FROM bgverify.verify_relation('words', false, deep => true)};

	$sorted->sql(q{CREATE COLLATION xx (locale = 'xx_XX.UTF-8'); CREATE TABLE words (w text COLLATE xx PRIMARY KEY); }
		  . q{INSERT INTO words VALUES ('cat'), ('chat'), ('dog')});
	is($sorted->sql($words), '', 'words in the order of their collation');
	$sorted->while_stopped(sub { $define->('cs_CZ') });
	is($sorted->sql($words), 'index|public.words_pkey', 'and after that has changed');
	$sorted->stop;
}

# A zeroed commit log.  The catalogs' rows are frozen, so the server still works.
my $zeroed = Bgverify->launch('zeroed');
$zeroed->sql('CREATE TABLE t (i int); VACUUM FREEZE; INSERT INTO t VALUES (1); SELECT * FROM t');
my $check = q{SELECT kind, first_block, detail FROM bgverify.verify_relation('t', false, deep => true)};
is($zeroed->sql($check), '', 'a row that the commit log knows');
$zeroed->while_stopped(sub { Bgverify::write_bytes($zeroed->data_dir . '/pg_xact/0000', 0, "\0" x 8192) });
like($zeroed->sql($check), qr/^heap\|0\|.*commit log denies/, 'and one that it has forgotten');

done_testing();
