# Direct reads test the medium itself, and leave every cache as it was.
use strict;
use warnings;

use Bgverify;
use PostgreSQL::Test::Utils;
use Test::More;

my $old_kernel = Bgverify::use_odd_system() . '/old_kernel';
my $node = Bgverify->launch('medium');

sub cached_pages
{
	my ($file) = @_;
	return (run_command([ 'fincore', '-nbo', 'RES', $file ]))[0] / 8192;
}

# Makes a table on a mounted image, and returns its file and a way to flip a bit
# of block 5 in the image, underneath the filesystem.
sub table_on_image
{
	my ($name, $mount) = @_;

	mkdir "$mount/medium" or die "$mount: $!";
	$node->sql("CREATE TABLESPACE $name LOCATION '$mount/medium'");
	$node->sql("CREATE TABLE $name TABLESPACE $name AS SELECT i, md5('$name' || i) "
		  . 'FROM generate_series(1, 20000) i; CHECKPOINT');
	my $file = $node->file_of($name);
	system_or_bail('sync', '--file-system', $file);
	my $offset = index Bgverify::read_bytes("$mount.img", 0, -s "$mount.img"),
	  substr(Bgverify::read_page($file, 5), 0, 4096);
	die 'the page is not in the image' if $offset < 0;
	$offset += 4000;
	return $file, sub {
		Bgverify::write_bytes("$mount.img", $offset,
			Bgverify::read_bytes("$mount.img", $offset, 1) ^ "\x01");
	};
}

SKIP:
{
	skip 'needs root and a loop device', 4 unless $ENV{BGV_MOUNT_EXT4};
	my ($file, $flip) = table_on_image('on_ext4', $ENV{BGV_MOUNT_EXT4});

	is($node->verify, 'clean', 'a healthy tablespace');
	$node->configure('bgverify.read_mode' => 'cached');
	Bgverify::read_bytes($file, 0, -s $file);
	$flip->();
	is($node->verify, 'clean', 'the OS cache hides damage of the medium');
	$node->configure('bgverify.read_mode' => 'direct');
	$node->verify;
	is($node->findings, 'error|checksum|public.on_ext4|5|5', 'a direct read finds it');
	$flip->();
	is($node->verify, 'clean', 'and sees it go');
}

SKIP:
{
	skip 'needs root, a loop device and btrfs', 3 unless $ENV{BGV_MOUNT_BTRFS};
	my ($file, $flip) = table_on_image('on_btrfs', $ENV{BGV_MOUNT_BTRFS});

	Bgverify::evict($file);
	my ($outcome, $pages) = split /\|/, $node->verify('outcome, pages_verified');
	is($outcome, 'clean', 'a healthy btrfs tablespace');
	$flip->();
	Bgverify::flip_bit($file, 100);
	$node->verify;
	is($node->findings,
		"error|read_error|public.on_btrfs|5|5\nerror|checksum|public.on_btrfs|100|100",
		'an unreadable block is a finding, and the rest of the file is verified');
	$node->sql('DROP TABLE on_btrfs');
	is($node->verify, 'clean', 'both close');
}

my $table = $node->create_table('t', 200_000);
my $pages = (-s $table) / 8192;
$node->sql('CREATE EXTENSION pg_buffercache');
$node->restart;

sub leaves_caches_alone
{
	my ($case) = @_;

	Bgverify::evict($table);
	cmp_ok($node->verify('pages_verified'), '>', $pages, "$case: the table is read");
	is($node->sql(q{SELECT count(*) FROM pg_buffercache WHERE relfilenode = pg_relation_filenode('t')}),
		0, "$case: nothing enters shared buffers");
  SKIP:
	{
		skip 'needs fincore', 2 if system('fincore --version >/dev/null 2>&1');
		is(cached_pages($table), 0, "$case: nothing stays in the OS cache");
		Bgverify::read_bytes($table, 0, -s $table);
		$node->verify;
		cmp_ok(cached_pages($table), '>', $pages / 2, "$case: what was there is not evicted");
	}
	return;
}

# Runs a pass, and returns how many pages it took from the OS cache.
sub pages_from_cache
{
	my ($dirty_some) = @_;

	system_or_bail('sync', '--file-system', $table);
	Bgverify::evict($table);
	$dirty_some->();
	return $node->verify('pages_from_cache');
}

# Only a page that the OS has yet to write is taken from its cache.
sub narrows_to_dirty_pages
{
	my ($case) = @_;
	my @blocks = (255, 256, 300, 383, 1000);

	cmp_ok(pages_from_cache(sub { Bgverify::flip_bit($table, @blocks) }),
		'<', 50, "$case: a dirty page does not pull its chunk into the cache");
	is($node->findings('first_block, last_block'), "255|256\n300|300\n383|383\n1000|1000", "$case: and it is checked");
	Bgverify::flip_bit($table, @blocks);
	is($node->verify, 'clean', "$case: a sound one too");
	return;
}

$node->verify;
my $has_direct_reads = $node->sql('SELECT read_mode FROM bgverify.status') eq 'direct';
for my $kernel ('this kernel', 'an old kernel')
{
	append_to_file($old_kernel, '') if $kernel =~ /old/;
	for my $mode ('cached', 'direct')
	{
		$node->configure('bgverify.read_mode' => $mode);
		leaves_caches_alone("$kernel, $mode");
	}
  SKIP:
	{
		skip 'this filesystem has no direct reads', 3 if !$has_direct_reads;
		narrows_to_dirty_pages($kernel);
	}
}
unlink $old_kernel;

SKIP:
{
	skip 'this filesystem has no direct reads', 1 if !$has_direct_reads;
	my $rewrite_one_page = q{open F, '+<', shift; sysread F, $p, 8192; $| = 1; print "\n";
		while (sysseek F, 0, 0) { syswrite F, $p; select undef, undef, undef, 0.0001 }};
	my ($writer, $started);
	my $from_cache = pages_from_cache(
		sub {
			$writer = IPC::Run::start([ $^X, '-e', $rewrite_one_page, $table ], '>', \$started);
			$writer->pump until $started;
		});

	$writer->kill_kill;
	cmp_ok($from_cache, '<', $pages / 10, q{a writer's lock does not send clean pages through the cache});
}

SKIP:
{
	skip 'needs /dev/shm', 2 unless -w '/dev/shm';
	my $directory = File::Temp->newdir(DIR => '/dev/shm');

	$node->sql("CREATE TABLESPACE memory LOCATION '$directory'");
	$node->sql('CREATE TABLE m TABLESPACE memory AS SELECT generate_series(1, 1000); CHECKPOINT');
	Bgverify::flip_bit($node->file_of('m'), 1);
	$node->verify;
	is($node->findings, 'error|checksum|public.m|1|1', 'a filesystem without such reads is verified');
	is($node->sql('SELECT read_mode FROM bgverify.status'), 'cached', 'and status says how');
	$node->stop;
}

done_testing();
