# Findings reach the log and the endpoints whether or not history can be stored.
use strict;
use warnings;

use Bgverify;
use Receiver qw(of_type);
use Test::More;

my $receiver = Receiver->new;

# Each case prepares the history database, and returns the files to wipe.
my %cases = (
	healthy => sub { return },
	missing_database => sub { $_[0]->sql('DROP DATABASE history'); return },
	unopenable_database => sub { $_[0]->file_of('pg_class', 'history') },
	damaged_table => sub {
		my ($node) = @_;
		$node->verify;
		$node->wait_for_sql('SELECT count(*) FROM bgverify.pass_history', 1, 'history');
		return $node->file_of('bgverify.pass_history', 'history');
	});

for my $name (sort keys %cases)
{
	my $node = Bgverify->launch($name, conf => 'bgverify.database = history');
	my $table = $node->create_table('t', 500);

	$node->sql('CREATE DATABASE history');
	$node->sql('CREATE EXTENSION bgverify', 'history');
	Receiver::set_webhooks($node, $receiver->endpoints($name));
	my @files = $cases{$name}->($node);
	$node->while_stopped(
		sub {
			Bgverify::write_bytes($_, 0, Bgverify::noise(-s)) for @files;
			Bgverify::flip_bit($table, 3);
		});
	$node->verify;

	my $names_table = sub {
		of_type('finding.opened')->() && grep { ($_->{relation} // '') eq 'public.t' } @{ $_->{json}{data}{findings} };
	};
	ok($receiver->wait_for($name, $names_table), "$name: the alert is sent");
	like($node->log_text, qr/opened \(error\): checksum failure in public.t, block 3/, "$name: the log has it");
	ok($node->wait_for_sql('SELECT history_error IS NULL FROM bgverify.status', $name eq 'healthy' ? 't' : 'f'),
		"$name: status says whether history fails");
	$node->stop;
}

done_testing();
