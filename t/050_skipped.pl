# A pass that had to leave a check out is not clean.  A short wait is no skip.
use strict;
use warnings;

use Bgverify;
use Test::More;

my $node = Bgverify->launch('skipped');

$node->sql('CREATE DATABASE busy');
my $table = $node->create_table('t', 2000, 'busy');
my $original = Bgverify::read_bytes($table, 0, -s $table);
my $locker = $node->session('busy');
is($node->verify, 'clean', 'a healthy cluster');

my %losses = (
	'removed' => sub { unlink $table },
	'cut short' => sub { truncate $table, 2 * Bgverify::PAGE },
	'zeroed' => sub { Bgverify::write_page($table, 4, "\0" x Bgverify::PAGE) });
for my $case ([ 't', 'removed' ], [ 't', 'cut short' ], [ 't', 'zeroed' ], [ 'pg_class', 'removed' ])
{
	my ($locked, $loss) = @$case;

	$locker->{run}->("BEGIN; LOCK $locked");
	$losses{$loss}->();
	like($node->verify('outcome, detail'), qr/^incomplete\|.*locked/, "a file is $loss while $locked is locked");
	$locker->{run}->('COMMIT');
	like($node->verify . ' ' . $node->findings('relation'), qr/^findings public\.t/, 'it is found once the lock is gone');
	Bgverify::write_bytes($table, 0, $original);
	is($node->verify, 'clean', 'and closes');
}

# The pass waits in its phase, and the lock goes away meanwhile.
my $caller = $node->session;
for my $case ([ 'pg_class', 'checking catalogs' ], [ 't', 'confirming' ])
{
	my ($locked, $phase) = @$case;

	$locker->{run}->("BEGIN; LOCK $locked");
	unlink $table;
	$caller->{send}->('SELECT outcome FROM bgverify.verify_cluster(false)');
	$node->wait_for_sql(q{SELECT phase, coalesce(datname, 'busy') FROM bgverify.progress}, "$phase|busy");
	$locker->{run}->('SELECT pg_sleep(0.5); COMMIT');
	is($caller->{run}->('SELECT'), 'findings', "a short lock on $locked is waited for");
	Bgverify::write_bytes($table, 0, $original);
	is($node->verify, 'clean', 'and the finding closes');
}
$caller->{finish}->();

# What was read without the catalog's rules is not read again after a pause.
$node->sql('CREATE DATABASE later');
$node->create_table('large', 100_000, 'later');
$node->configure('bgverify.cost_delay' => '10ms', 'bgverify.cost_limit' => 20);
$locker->{run}->('CREATE TABLE gone (); BEGIN');
unlink $node->file_of('gone', 'busy');
$locker->{run}->('LOCK pg_class');
$node->sql('SELECT bgverify.start_pass()');
$node->wait_for_sql('SELECT phase, datname FROM bgverify.progress', 'scanning|later');
$node->sql('SELECT bgverify.pause()');
$locker->{run}->('DROP TABLE gone; COMMIT');
$locker->{finish}->();
$node->configure('bgverify.cost_delay' => 0);
my $passes = $node->sql('SELECT bgverify.resume(), max(pass_id) FROM bgverify.pass_history') =~ s/^\|//r;
like(Bgverify::wait_until('the pass', sub { $node->sql("SELECT outcome, detail FROM bgverify.pass_history WHERE pass_id > $passes") }),
	qr/^incomplete\|.*"busy"/, 'a resumed pass remembers what it left out');

# One finding does not vouch for the rest of its database.
my $catalog = $node->file_of('pg_class', 'busy');
$node->while_stopped(sub { Bgverify::flip_bit($catalog, 0) });
like($node->verify('outcome, errors, detail'), qr/^incomplete\|1\|.*"busy"/, 'a database that will not open');
Bgverify::flip_bit($catalog, 0);
is($node->verify, 'clean', 'and when it opens again');

done_testing;
