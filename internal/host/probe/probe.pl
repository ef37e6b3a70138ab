# One end of a probe. Its arguments are this node's address and the other's. It prints "ready MTU", and then a line for
# each kind of packet that arrives from the other node. Each line of its input lists packets to send, and is answered
# with "sent". It ends with its input.
use strict;
use Socket qw(:DEFAULT SOCK_NONBLOCK IPPROTO_IP IP_MTU IP_MTU_DISCOVER IP_PMTUDISC_DONT);
my ($own, $peer) = map { inet_aton($_) } @ARGV;
my ($TCP, $UDP, $SYN, $ACK) = (6, 17, 0x02, 0x10);
$| = 1;

sub open_socket {
  socket(my $s, AF_INET, $_[0] | SOCK_NONBLOCK, $_[1]) or die "cannot open a socket: $!\n";
  bind($s, pack_sockaddr_in(0, $own)) or die "cannot use the address $ARGV[0]: $!\n";
  return $s;
}

# A raw socket gets a copy of what the firewall has let in. So no port is taken, and it is the same whether a server listens.
my @taps = map { open_socket(SOCK_RAW, $_) } $TCP, $UDP;
my $routed = grep { connect($_, pack_sockaddr_in(0, $peer)) } @taps;
print "ready ", $routed ? unpack("i", getsockopt($taps[0], IPPROTO_IP, IP_MTU)) : 0, "\n";

# Routers may fragment these, as they may VXLAN's own. A VXLAN device discards a header of zeros.
my $udp = open_socket(SOCK_DGRAM, $UDP);
setsockopt($udp, IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DONT);

my (%seen, @calls);
my $input = "";
while (1) {
  my $ready = "";
  vec($ready, fileno($_), 1) = 1 for \*STDIN, @taps;
  select($ready, undef, undef, undef) > 0 or next;
  for my $tap (@taps) {
    for (1 .. 1000) {
      defined recv($tap, my $packet, 65535, 0) or last;
      my ($version, $protocol) = unpack("C x8 C", $packet);
      my ($from, $to, $flags) = unpack("n n x9 C", substr($packet, 4 * ($version & 15)));
      my $kind = $protocol == $UDP ? "udp $to " . length($packet) : ($flags & ($SYN | $ACK)) == $SYN ? "tcp $to 0" : "reply $from 0";
      print "$kind\n" unless $seen{$kind}++;
    }
  }
  next unless vec($ready, 0, 1);
  sysread(STDIN, $input, 4096, length $input) or exit;
  while ($input =~ s/^(.*)\n//) {
    my $round = $1;
    @calls = ();
    for (split /,/, $round) {
      my ($kind, $port, $size) = split;
      my $to = pack_sockaddr_in($port, $peer);
      if ($kind eq "udp") {
        send($udp, "\0" x ($size - 28), 0, $to);
      } else {
        push @calls, open_socket(SOCK_STREAM, $TCP);
        connect($calls[-1], $to);
      }
    }
    print "sent\n";
  }
}
