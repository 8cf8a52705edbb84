# A block that the medium cannot read is fetched from a standby.
use strict;
use warnings;

use Bgverify;
use Peers;
use PostgreSQL::Test::Utils;
use Test::More;

my $mount = $ENV{BGV_MOUNT_BTRFS} or plan skip_all => 'needs root, a loop device and btrfs';
my ($primary, $standby) = Peers::launch(1, conf => 'allow_in_place_tablespaces = on');

# The standby keeps the tablespace in its own data directory.
$primary->sql(q{CREATE TABLESPACE medium LOCATION ''});
my ($link) = glob $primary->data_dir . '/pg_tblspc/*';
$primary->while_stopped(
	sub {
		system_or_bail('mv', $link, "$mount/heal");
		symlink "$mount/heal", $link or die "$link: $!";
	});
$primary->sql(q{CREATE TABLE t TABLESPACE medium AS SELECT i, md5('heal' || i) FROM generate_series(1, 2000) i});
my $file = $primary->file_of('t');
my $contents = Peers::contents($primary, undef, 't');

# Btrfs answers a flipped bit beneath it with an I/O error.
$primary->while_stopped(
	sub {
		system_or_bail('sync', '--file-system', $file);
		my $image = Bgverify::read_bytes("$mount.img", 0, -s "$mount.img");
		my $offset = index $image, substr Bgverify::read_page($file, 5), 0, 4096;

		die 'the page is not in the image' if $offset < 0;
		Bgverify::write_bytes("$mount.img", $offset + 4000, substr($image, $offset + 4000, 1) ^ "\x01");
		Bgverify::evict($file);
	});
like($primary->sql_error('TABLE t'), qr/could not read block/, 'the server cannot read the block');
$primary->verify;
is($primary->findings, 'error|read_error|public.t|5|5', 'which is found');
like(Peers::repair($primary, 'true', Peers::conninfo($standby)), qr/^t\|Wrote 1 page from node/, 'and repaired');
$primary->while_stopped(sub { Bgverify::evict($file) });
is($primary->verify . Peers::contents($primary, undef, 't'), "clean$contents", 'the medium has every row');

done_testing();
