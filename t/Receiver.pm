# An HTTP server on loopback that records what is posted to it.  Each path is
# an endpoint of its own, and can be told to misbehave.
#
#   my $receiver = Receiver->new;
#   Receiver::set_webhooks($node, $receiver->endpoints('ops'));
#   $receiver->wait_for('ops', of_type('finding.opened'));
package Receiver;

use strict;
use warnings;

use Bgverify;
use Carp qw(croak);
use Exporter qw(import);
use IO::Select;
use IO::Socket::INET;
use JSON::PP;
use POSIX ();
use PostgreSQL::Test::Utils;
use Socket qw(SOL_SOCKET SO_LINGER);
use Time::HiRes qw(time);

our @EXPORT_OK = qw(of_type);

my $ascii_json = JSON::PP->new->ascii;

# Options: tls => NAME serves a self-signed certificate for that subjectAltName,
# such as 'IP:127.0.0.1'; refuse => 1 refuses connections until start().
sub new
{
	my ($class, %options) = @_;
	my $self = bless { %options, directory => PostgreSQL::Test::Utils::tempdir() }, $class;

	$self->{socket} = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Proto => 'tcp')
	  or croak "could not bind: $!";
	append_to_file("$self->{directory}/requests", '');
	system_or_bail(
		qw(openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256),
		qw(-subj /CN=receiver -addext), "subjectAltName=$options{tls}",
		-keyout => "$self->{directory}/key", -out => $self->certificate)
	  if $options{tls};
	$self->start unless $options{refuse};
	return $self;
}

sub certificate
{
	my ($self) = @_;
	return "$self->{directory}/certificate";
}

sub url
{
	my ($self, $path) = @_;
	return sprintf '%s://127.0.0.1:%d/%s', $self->{tls} ? 'https' : 'http',
	  $self->{socket}->sockport, $path // '';
}

# Webhook file lines for endpoints that are named after their paths.  "hush"
# stands for the secret that a URL may hold.
sub endpoints
{
	my ($self, @names) = @_;
	return join '', map { "$_.url = '" . $self->url("$_/hush") . "'\n" } @names;
}

# How a path answers from now on: 'hang', 'reset', 'endless', or a status with
# further header lines, such as (429, 'Retry-After: 3').  It starts with 200.
sub answer
{
	my ($self, $path, @answer) = @_;
	append_to_file("$self->{directory}/new", join "\r\n", @answer);
	rename "$self->{directory}/new", "$self->{directory}/answer-$path" or croak $!;
	return;
}

# The requests to a path that the filter, which sees each as $_, accepts.  Each
# has target, headers (in lower case), body, json, time and answer.
sub requests
{
	my ($self, $path, $filter) = @_;
	my @lines = slurp_file("$self->{directory}/requests") =~ /^\Q$path\E (.*)\n/mg;
	my @requests = map { $self->{parsed}{$_} //= parse_record($_) } @lines;
	return grep { !$filter || $filter->() } @requests;
}

# A filter for the JSON events of one type.
sub of_type
{
	my ($type) = @_;
	return sub { $_->{json}{type} eq $type };
}

# Waits for the first, or the nth, such request, and returns it.
sub wait_for
{
	my ($self, $path, $filter, $nth) = @_;
	return Bgverify::wait_until("a request to /$path",
		sub { ($self->requests($path, $filter))[ ($nth // 1) - 1 ] });
}

# Writes a node's webhook file, and has a running node read it.
sub set_webhooks
{
	my ($node, $text) = @_;
	my $path = $node->basedir . '/webhooks.conf';

	unlink "$path.new";
	append_to_file("$path.new", $text);
	chmod 0600, "$path.new" or croak $!;
	rename "$path.new", $path or croak $!;
	$node->configure('bgverify.webhook_file' => $path);
	return $path;
}

sub parse_record
{
	my ($line) = @_;
	my $request = $ascii_json->decode($line);

	$request->{json} = decode_json($request->{body}) if $request->{body} ne '';
	return $request;
}

# The server ends with the test, and each of its children with its connection.
sub start
{
	my ($self) = @_;
	my $test_pid = $$;

	$self->{socket}->listen(64) or croak "could not listen: $!";
	return if fork // croak "could not fork: $!";

	# Pipes that the test has open must not stay open here.
	my $null = POSIX::open('/dev/null', POSIX::O_RDWR);
	POSIX::dup2($null, $_) for grep { $_ != fileno $self->{socket} } 0 .. 63;
	local @SIG{qw(CHLD PIPE TERM INT __DIE__)} = (('IGNORE') x 2, ('DEFAULT') x 3);
	require IO::Socket::SSL if $self->{tls};
	while (getppid == $test_pid)
	{
		IO::Select->new($self->{socket})->can_read(0.2) or next;
		my $client = $self->{socket}->accept or next;
		POSIX::_exit(eval { $self->serve($client); 1 } ? 0 : 1) if !(fork // 1);
	}
	return POSIX::_exit(0);
}

sub serve
{
	my ($self, $client) = @_;
	my %request = (body => '');

	return
	  if $self->{tls} && !IO::Socket::SSL->start_SSL(
		$client,
		SSL_server => 1,
		SSL_cert_file => $self->certificate,
		SSL_key_file => "$self->{directory}/key");
	@request{qw(method target)} = split ' ', <$client> // return;
	while ((<$client> // return) =~ /^([^:]+): *(.*)\r$/)
	{
		$request{headers}{ lc $1 } = $2;
	}
	my $length = $request{headers}{'content-length'} // 0;
	return if read($client, $request{body}, $length) != $length;

	# A proxy is sent the whole URL.
	my ($path) = $request{target} =~ m{^(?:http://[^/]*)?/(\w*)};
	my $file = "$self->{directory}/answer-$path";
	my ($answer, @headers) = split /\r\n/, -e $file ? slurp_file($file) : 200;

	@request{qw(time answer)} = (time, $answer);
	open my $log, '>>', "$self->{directory}/requests" or croak $!;
	syswrite $log, "$path " . $ascii_json->encode(\%request) . "\n";
	close $log or croak $!;
	return reply($client, $answer, @headers);
}

sub reply
{
	my ($client, $answer, @headers) = @_;

	return getc $client if $answer eq 'hang';
	return setsockopt $client, SOL_SOCKET, SO_LINGER, pack 'ii', 1, 0
	  if $answer eq 'reset';
	if ($answer eq 'endless')
	{
		print {$client} "HTTP/1.1 200 OK\r\n\r\n";
		1 while print {$client} 'x' x 65_536;
		return;
	}
	print {$client} map { "$_\r\n" } "HTTP/1.1 $answer Answer", @headers,
	  'Content-Length: 0', '';
	return close $client;
}

1;
