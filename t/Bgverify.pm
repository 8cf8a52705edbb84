# A test cluster that runs bgverify, with ways to damage it and to wait for it.
package Bgverify;

use strict;
use warnings;
use parent 'PostgreSQL::Test::Cluster';

use Carp qw(croak);
use Cwd qw(abs_path);
use IPC::Run;
use PostgreSQL::Test::Utils qw(append_to_file slurp_file system_or_bail);
use Test::More;
use Time::HiRes qw(sleep time);

use constant PAGE => 8192;

# Starts a primary with the extension created.  No pass runs unless asked for.
# Options: conf (more settings), initdb (more arguments), checksums => 0, extension => 0.
sub launch
{
	my ($class, $name, %options) = @_;
	my $self = bless PostgreSQL::Test::Cluster->new($name), $class;
	my @initdb = ('--encoding=UTF8', '--locale=C', @{ $options{initdb} // [] });

	if    ($options{checksums} // 1) { push @initdb, '--data-checksums' }
	elsif ($self->major >= 18)       { push @initdb, '--no-data-checksums' }
	$self->init(allows_streaming => 1, extra => \@initdb);
	$self->append_conf('postgresql.conf', <<"CONF");
shared_preload_libraries = 'bgverify'
shared_buffers = 16MB
max_connections = 30
wal_log_hints = off
wal_keep_size = 1GB
autovacuum = off
restart_after_crash = on
log_statement = none
bgverify.enabled = off
bgverify.cost_delay = 0
@{[ $options{conf} // '' ]}
CONF
	$self->start;
	$self->sql('CREATE EXTENSION bgverify') if $options{extension} // 1;
	return $self;
}

# Has servers started from now on load odd_system.c.  Returns its folder.
sub use_odd_system
{
	my $folder = PostgreSQL::Test::Utils::tempdir();

	system_or_bail(qw(cc -shared -fPIC -o), "$folder/odd.so", 't/odd_system.c', '-ldl');
	## no critic (RequireLocalizedPunctuationVars)
	$ENV{LD_PRELOAD} = join ' ', $ENV{LD_PRELOAD} // (), "$folder/odd.so";
	$ENV{BGV_ODD_SYSTEM} = $folder;
	return $folder;
}

# Builds the test-only module of t/support, and returns its path.
sub build_support
{
	my $folder = abs_path(PostgreSQL::Test::Utils::tempdir());

	delete local $ENV{MAKEFLAGS};
	system_or_bail('make', '-j2', '-C', $folder, '-f', abs_path('t/support/Makefile'),
		split /\n/, $ENV{BUILD_FLAGS} // '');
	return "$folder/properties";
}

# Starts a streaming standby from a fresh base backup.
sub launch_standby
{
	my ($self, $name, $conf) = @_;
	my $standby = bless PostgreSQL::Test::Cluster->new($name), ref $self;

	$self->backup($name, backup_options => ['--no-verify-checksums']);
	$standby->init_from_backup($self, $name, has_streaming => 1);
	$standby->append_conf('postgresql.conf', $conf // '');
	$standby->start;
	return $standby;
}

sub major
{
	my ($self) = @_;
	return ($self->pg_version =~ /^(\d+)/)[0];
}

# Passes the statements in a file.  On a pipe, they would kill the test whenever
# a psql that cannot connect exits before they are written.
sub psql
{
	my ($self, $database, $sql, %options) = @_;
	my $script = $self->basedir . "/script-$$.sql";

	unlink $script;
	append_to_file($script, $sql);
	return $self->SUPER::psql($database, '', %options, extra_params => [ '-f', $script ]);
}

sub sql
{
	my ($self, $sql, $database) = @_;
	return $self->safe_psql($database // 'postgres', $sql);
}

# What a statement writes to stderr.  Further arguments go to psql().
sub sql_error
{
	my ($self, $sql, $database, @options) = @_;
	return ($self->psql($database // 'postgres', $sql, @options))[2];
}

# Changes settings, and waits until the server has reloaded them.
sub configure
{
	my ($self, %settings) = @_;
	my $loaded = $self->sql('SELECT pg_conf_load_time()');

	$self->append_conf('postgresql.conf', "$_ = '$settings{$_}'")
	  for keys %settings;
	$self->reload;
	$self->wait_for_sql("SELECT pg_conf_load_time() > '$loaded'");
	return;
}

# Waits until the code returns something true, and returns that.
sub wait_until
{
	my ($what, $condition) = @_;
	my $deadline = time + $PostgreSQL::Test::Utils::timeout_default;

	while (time < $deadline)
	{
		my $result = $condition->();
		return $result if $result;
		sleep 0.05;
	}
	croak "timed out waiting for: $what";
}

# Waits until a query gives the expected output, by default true.
sub wait_for_sql
{
	my ($self, $sql, $expected, $database) = @_;
	return wait_until($sql,
		sub { ($self->psql($database // 'postgres', $sql))[1] eq ($expected // 't') });
}

sub log_text
{
	my ($self) = @_;
	return slurp_file($self->logfile);
}

# A session that stays open.  send() returns at once, run() waits for the end of
# the statements and returns their output, and finish() ends the session.
sub session
{
	my ($self, $database) = @_;
	my ($in, $out, $count) = ('', '', 0);
	my $psql = IPC::Run::start(
		[ 'psql', '-XAtq', '-d', $self->connstr($database // 'postgres') ],
		'<', \$in, '>&', \$out,
		IPC::Run::timeout(3 * $PostgreSQL::Test::Utils::timeout_default));
	my $send = sub {
		$in .= "$_[0];\n";
		$psql->pump_nb while length $in;
	};
	my $run = sub {
		my $mark = 'done-' . ++$count;

		$in .= "$_[0];\n\\echo $mark\n";
		$psql->pump until $out =~ s/\n?$mark\n//;
		return substr $out, 0, length $out, '';
	};
	return { send => $send, run => $run, finish => sub { $psql->finish } };
}

# The process id of bgverify's sweeper or reporter.
sub worker_pid
{
	my ($self, $role) = @_;
	my $sql =
	  "SELECT pid FROM pg_stat_activity WHERE backend_type = 'bgverify $role'";
	return wait_until("the $role", sub { ($self->psql('postgres', $sql))[1] });
}

# A table with a primary key, frozen and checkpointed; 20,000 rows by default.
sub create_table
{
	my ($self, $name, $rows, $database) = @_;

	$rows //= 20_000;
	$self->sql(<<"SQL", $database);
CREATE TABLE $name (id int PRIMARY KEY, payload text);
INSERT INTO $name SELECT i, md5(i::text) FROM generate_series(1, $rows) i;
VACUUM (FREEZE, ANALYZE) $name;
CHECKPOINT;
SQL
	return $self->file_of($name, $database);
}

# The absolute path of a relation's first file.
sub file_of
{
	my ($self, $relation, $database) = @_;
	return $self->data_dir . '/'
	  . $self->sql("SELECT pg_relation_filepath(\$\$$relation\$\$)", $database);
}

# Runs an unthrottled pass, and returns these columns of its result.
sub verify
{
	my ($self, $columns) = @_;
	$columns //= 'outcome';
	return $self->sql("SELECT $columns FROM bgverify.verify_cluster(false)");
}

# The open findings, a line for each, in order.
sub findings
{
	my ($self, $columns) = @_;
	$columns //= 'severity, kind, relation, first_block, last_block';
	return $self->sql("SELECT $columns FROM bgverify.findings "
		  . 'ORDER BY relation, fork, first_block, path, kind');
}

# Runs the code while the server is stopped.
sub while_stopped
{
	my ($self, $code) = @_;
	$self->stop;
	$code->();
	$self->start;
	return;
}

sub read_bytes
{
	my ($file, $offset, $length) = @_;
	open my $handle, '<:raw', $file or croak "$file: $!";
	sysseek $handle, $offset, 0 or croak "$file: $!";
	sysread $handle, my $bytes, $length or croak "$file: short read";
	close $handle or croak "$file: $!";
	return $bytes;
}

sub write_bytes
{
	my ($file, $offset, $bytes) = @_;
	open my $handle, (-e $file ? '+<:raw' : '>:raw'), $file or croak "$file: $!";
	sysseek $handle, $offset, 0 or croak "$file: $!";
	syswrite $handle, $bytes or croak "$file: $!";
	close $handle or croak "$file: $!";
	return;
}

sub read_page
{
	my ($file, $block) = @_;
	return read_bytes($file, $block * PAGE, PAGE);
}

sub write_page
{
	my ($file, $block, $page) = @_;
	return write_bytes($file, $block * PAGE, $page);
}

# Flips one bit in each of these blocks.  Flipping it again undoes the damage.
# One flip in 65,535 keeps a page's checksum, so with many blocks the bit is one
# of the checksum itself.
sub flip_bit
{
	my ($file, @blocks) = @_;
	for my $offset (map { $_ * PAGE + (@blocks > 50 ? 8 : 8100) } @blocks)
	{
		write_bytes($file, $offset, read_bytes($file, $offset, 1) ^ "\x10");
	}
	return;
}

# The same bytes for the same seed.
sub noise
{
	my ($length, $seed) = @_;
	srand($seed // 1);
	return pack 'N*', map { int rand 2**32 } 1 .. $length / 4;
}

# Writes a file's dirty pages out, and removes all its pages from the OS cache.
sub evict
{
	my ($file) = @_;
	system_or_bail('sync', $file);
	system_or_bail('dd', "if=$file", 'iflag=nocache', 'count=0', 'status=none');
	return;
}

1;
