# Finds and changes things inside the pages of a stopped server.
package Pages;

use strict;
use warnings;

use Bgverify;

# The offset and length of what each line pointer points at; 0 for no tuple.
sub items
{
	my ($page) = @_;
	my $count = (unpack('x12 v', $page) - 24) / 4;

	return map { [ $_ & 0x7FFF, $_ >> 17 ] } $count > 0 ? unpack "x24 V$count", $page : ();
}

# Writes bytes at this place in a tuple.
sub patch_tuple
{
	my ($file, $block, $offset, $at, $bytes) = @_;
	my $item = (items(Bgverify::read_page($file, $block)))[ $offset - 1 ];

	return Bgverify::write_bytes($file, $block * Bgverify::PAGE + $item->[0] + $at, $bytes);
}

# The first leaf of a GIN index's entry tree.
sub gin_entry_leaf
{
	my ($file) = @_;
	my $block = 1;

	$block++ while unpack('x8190 v', Bgverify::read_page($file, $block)) != 2;
	return $block;
}

1;
