# Usage: tools/scratch --for test perl t/support/seeds.pl FOLDER
#
# Writes real pages there for the page fuzzer to start from, as chance seldom
# makes a row.  Their first bytes choose the layout, the block and the columns.
use strict;
use warnings;

use Bgverify;
use Test::More;

my $folder = $ARGV[0] // BAIL_OUT('name a folder that anyone may write to');
my $node = Bgverify->launch('seeds');

$node->sql(<<'SQL');
CREATE TABLE t AS SELECT i % 50 i, i / 3.0 n, jsonb_build_object('a', ARRAY[i, NULL]) j, ARRAY[i, nullif(i % 2, 0)] a
FROM generate_series(1, 9000) i;
CREATE INDEX btree ON t (i, n, j, a);
CREATE INDEX posting ON t (i);
CREATE INDEX hash ON t USING hash (i);
CREATE INDEX gist ON t USING gist (point(i, n));
CREATE INDEX gin ON t USING gin (a);
CREATE INDEX spgist ON t USING spgist (point(i, n));
CREATE INDEX brin ON t USING brin (i);
UPDATE t SET i = i WHERE i = 7;
VACUUM t;
UPDATE t SET i = i WHERE i < 2;
CHECKPOINT;
SQL

my %layouts = (t => 1, btree => 2, posting => 2, hash => 3, gist => 4, gin => 5, spgist => 6, brin => 7);
for my $name (sort keys %layouts)
{
	my $file = $node->file_of($name);
	my $last_block = (-s $file) / Bgverify::PAGE - 1;
	my $columns = $name eq 't' || $name eq 'btree' ? 4 : 1;

	for my $block (grep { $_ <= $last_block } 0 .. 3, $last_block - 1, $last_block)
	{
		my $page = Bgverify::read_page($file, $block);

		substr $page, 0, 8, pack 'C8', $layouts{$name}, $block > 3 ? 3 : $block, $columns - 1, 0, 0, 2, 3, 4;
		Bgverify::write_bytes("$folder/$name-$block", 0, $page);
	}
	ok(-s "$folder/$name-0", $name);
}
done_testing();
