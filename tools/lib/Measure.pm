# Clocks, counters, statistics and charts for the benchmarks.
package Measure;

use strict;
use warnings;

use Carp qw(croak);
use Exporter qw(import);
use File::Temp;
use IPC::Run;
use List::Util qw(max sum);
use POSIX qw(sysconf _SC_CLK_TCK);
use PostgreSQL::Test::Utils qw(slurp_file);
use Test::More;
use Time::HiRes qw(time);

our @EXPORT_OK = qw(
  chart cpu_seconds interval mean output proc_field ratios report running_seconds scaled seconds spread);

# A size or a number of rounds, shrunk by BENCH_SCALE.
sub scaled
{
	my ($number) = @_;
	return max(2, int $number * ($ENV{BENCH_SCALE} // 1));
}

# The TAP modules send STDOUT to a log file, and only notes to the terminal.
sub report
{
	my ($label, $format, @values) = @_;
	note(sprintf "%-58s $format", $label, @values);
	return;
}

sub seconds
{
	my ($code) = @_;
	my $start = time;
	$code->();
	return time - $start;
}

sub output
{
	my @command = @_;
	my $text;
	IPC::Run::run(\@command, '>&', \$text) or croak "@command failed: $text";
	return $text;
}

sub mean
{
	my @values = @_;
	return sum(@values) / @values;
}

sub deviation
{
	my @values = @_;
	my $mean = mean(@values);
	return sqrt(sum(map { ($_ - $mean)**2 } @values) / max($#values, 1));
}

# Mean and standard deviation, as text.
sub spread
{
	my @values = @_;
	return sprintf '%.3g ± %.2g', mean(@values), deviation(@values);
}

# The same, with two standard errors around the mean: about a 95% interval.
sub interval
{
	my @values = @_;
	my $margin = 2 * deviation(@values) / sqrt @values;
	return sprintf '%s (%.1f to %.1f)', spread(@values), map { mean(@values) + $_ } -$margin, $margin;
}

# Each round's value, divided by its peer's of the same round.
sub ratios
{
	my ($values, $peers) = @_;
	return map { $values->[$_] / $peers->[$_] } 0 .. $#{$values};
}

sub proc_field
{
	my ($pid, $file, $field) = @_;
	return (slurp_file("/proc/$pid/$file") =~ /^$field:\s*(\d+)/m)[0];
}

# The CPU time of these processes, and of their children that have ended.
sub cpu_seconds
{
	my @pids = @_;
	return sum(map { (split ' ', slurp_file("/proc/$_/stat") =~ s/.*\)//r)[ 11 .. 14 ] } @pids)
	  / sysconf(_SC_CLK_TCK);
}

# The same to the nanosecond, but without the children.
sub running_seconds
{
	my @pids = @_;
	return sum(map { (split ' ', slurp_file("/proc/$_/schedstat"))[0] } @pids) / 1e9;
}

my $charts;

# Draws labelled bars as an SVG file.  Each bar is [label, values].
sub chart
{
	my ($name, $title, @bars) = @_;
	my $path = ($charts //= File::Temp::tempdir('bgverify-charts.XXXX', TMPDIR => 1)) . "/$name.svg";
	my $scale = 380 / max(map { mean(@{ $_->[1] }) } @bars);
	my $height = 44 + 26 * @bars;
	my $y = 10;
	my $svg =
	    qq{<svg xmlns="http://www.w3.org/2000/svg" width="720" height="$height" font-family="sans-serif" font-size="13">\n}
	  . qq{<rect width="720" height="$height" fill="white"/>\n}
	  . qq{<text x="8" y="20" font-weight="bold">$title</text>\n};

	for my $bar (@bars)
	{
		my ($label, $values) = @{$bar};
		my $width = int $scale * mean(@{$values});
		my $colour = $label =~ /pg_checksums|fio/ ? '#999' : '#336791';

		$y += 26;
		$svg .= sprintf qq{<text x="222" y="%d" text-anchor="end">%s</text>}
		  . qq{<rect x="230" y="%d" width="%d" height="18" fill="%s"/><text x="%d" y="%d">%s</text>\n},
		  $y + 14, $label, $y, $width, $colour, 236 + $width, $y + 14, spread(@{$values});
	}
	open my $file, '>', $path or croak "$path: $!";
	print {$file} "$svg</svg>\n";
	close $file or croak "$path: $!";
	report('chart', '%s', $path);
	return;
}

1;
