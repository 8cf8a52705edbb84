# The runbook's commands repair a page from a backup, for each kind of backup.
use strict;
use warnings;

use Bgverify;
use Cwd qw(abs_path);
use Peers;
use PostgreSQL::Test::Utils;
use Test::More;

my ($section) = slurp_file('docs/runbook.md') =~ /^### From a backup\n(.*?)^#/ms;
my ($restore_pgbackrest, $restore_plain, $start_and_repair) = $section =~ /^```sh\n(.*?)^```/msg;
my ($start, $repair) = split /\n/, $start_and_repair, 2;
my $folder = abs_path(PostgreSQL::Test::Utils::tempdir());
my ($primary) = Peers::launch(0, conf => "archive_mode = on\narchive_command = 'cp %p $folder/archive/%f'");

mkdir "$folder/$_" or die "mkdir: $!" for qw(archive repository);
local @ENV{qw(PGPORT PGHOST HOST PGDATABASE)} = ($primary->port, $primary->host, $primary->host, 'postgres');
local @ENV{qw(ARCHIVE BACKUP STANZA PGBACKREST_CONFIG)} = ("$folder/archive", "$folder/plain", 'main', "$folder/pgbackrest.conf");
local $ENV{PORT} = PostgreSQL::Test::Cluster::get_free_port();
append_to_file($ENV{PGBACKREST_CONFIG}, <<"CONF");
[global]
repo1-path=$folder/repository
lock-path=$folder
spool-path=$folder
log-level-file=off
compress-type=none
start-fast=y
[main]
pg1-path=@{[ abs_path($primary->data_dir) ]}
pg1-port=$ENV{PGPORT}
pg1-socket-path=$ENV{PGHOST}
CONF

my $file = $primary->create_table('t', 2000);
my $copy;
END { local $?; run_log([ 'pg_ctl', '-D', $copy, '-m', 'immediate', 'stop' ]) if $copy && -e "$copy/postmaster.pid" }

# The page changes after the backup, so only replay brings it up to date.
sub repair_from
{
	my ($name, $restore, $block) = @_;

	$primary->sql("DELETE FROM t WHERE ctid = '($block,1)'");
	my $contents = Peers::contents($primary, undef, 't');
	$primary->while_stopped(sub { Bgverify::flip_bit($file, $block) });
	$primary->verify;
	local $ENV{COPY} = $copy = "$folder/copy$block";
	local $ENV{ID} = $primary->findings('id');
	system_or_bail('sh', '-ec', "$restore\n$start");
	like((run_command([ 'sh', '-ec', $repair ]))[0], qr/^ t +\| Wrote 1 page from node/m, "$name: repaired");
	system_or_bail('pg_ctl', '-D', $copy, '-m', 'immediate', 'stop');
	is(Peers::contents($primary, undef, 't'), $contents, "$name: with the change that followed the backup");
	return;
}

$primary->configure(wal_retrieve_retry_interval => '100ms');
system_or_bail('pg_basebackup', '-D', $ENV{BACKUP}, '--checkpoint=fast', '--no-sync');
repair_from('pg_basebackup', $restore_plain, 3);

SKIP:
{
	skip 'no pgBackRest that knows this major', 2 if !run_log([ 'sh', '-c', 'pgbackrest --stanza=main stanza-create' ]);
	$primary->configure(archive_command => 'pgbackrest --stanza=main archive-push %p');
	system_or_bail(qw(pgbackrest --stanza=main backup));
	repair_from('pgBackRest', $restore_pgbackrest, 5);
}

done_testing();
