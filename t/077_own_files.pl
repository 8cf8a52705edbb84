# No content of bgverify's own files crashes a process, or makes a finding.
use strict;
use warnings;

use Bgverify;
use File::Find;
use Test::More;

my $node = Bgverify->launch('own_files');
my $folder = $node->data_dir . '/bgverify';
my $file = $node->create_table('t', 2000);
my $pass = 'SELECT errors + warnings FROM bgverify.verify_cluster(false, deep => true)';

# Leaves a file of each kind behind.
sub make_files
{
	$node->sql('SELECT count(*) FROM t');
	Bgverify::flip_bit($file, 3);
	$node->verify;
	Bgverify::flip_bit($file, 3);
	return $node->sql($pass);
}

sub own_files
{
	my %files = ("$folder/crashed" => 1);

	find(sub { $files{$File::Find::name} = 1 if -f }, $folder);
	return keys %files;
}

# Each is given the file's bytes.  The crash note has the size that 1.0.0 trusted.
my %damages = (
	'0xFF' => sub { "\xFF" x length $_[0] },
	'zeros' => sub { "\0" x length $_[0] },
	'noise after the header' => sub { substr($_[0], 0, 8) . Bgverify::noise(length $_[0]) },
	'half of it' => sub { substr $_[0], 0, length($_[0]) / 2 });

for my $name (sort keys %damages)
{
	is(make_files(), 0, 'sound files');
	$node->while_stopped(
		sub {
			for my $path (own_files())
			{
				my $bytes = -s $path ? Bgverify::read_bytes($path, 0, -s $path) : 'x' x 1336;

				unlink $path;
				Bgverify::write_bytes($path, 0, $damages{$name}->($bytes) || 'x');
			}
		});
	is($node->sql("SELECT count(*) > 0 FROM bgverify.relations; $pass"), "t\n0", "files with $name");
	ok(!-e "$folder/crashed", 'the crash note is removed');
}
unlike($node->log_text, qr/terminated by signal/, 'nothing crashed');

done_testing();
