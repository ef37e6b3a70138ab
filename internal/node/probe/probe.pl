# One end of a probe. Its arguments are this node's address, the other's, and a number that marks their UDP packets. It
# prints "ready MTU", and then a line for each kind of packet that arrives. Each line of its input lists packets to send,
# and is answered with "sent". It ends with its input.
use strict;
use Socket qw(:DEFAULT SOCK_NONBLOCK IPPROTO_IP IP_MTU IP_MTU_DISCOVER IP_PMTUDISC_DONT);
my ($own, $peer, $nonce) = (inet_aton($ARGV[0]), inet_aton($ARGV[1]), $ARGV[2]);
my ($TCP, $UDP, $SYN, $ACK, $SO_ATTACH_FILTER) = (6, 17, 0x02, 0x10, 26);
$| = 1;

sub open_socket {
  socket(my $s, AF_INET, $_[0] | SOCK_NONBLOCK, $_[1]) or die "cannot open a socket: $!\n";
  bind($s, pack_sockaddr_in(0, $own)) or die "cannot use the address $ARGV[0]: $!\n";
  return $s;
}

# A raw socket gets a copy of what the firewall has let in. So no port is taken, and it is the same whether a server listens.
my $from_peer = open_socket(SOCK_RAW, $TCP);
my $routed = connect($from_peer, pack_sockaddr_in(0, $peer));

# Source NAT hides who sent a packet, so this tap takes any sender's. Lest a busy node's traffic flood it, the kernel
# passes only packets in which the four bytes at an offset behind the IP header have a value, under a mask.
sub filtered_tap {
  my ($protocol, $offset, $mask, $value) = @_;
  my $s = open_socket(SOCK_RAW, $protocol);
  # In BPF: ldx the header's length; ld [x + offset]; and mask; jeq value; ret all; ret none.
  my $code = pack("(S C C L)*", 0xb1, 0, 0, 0, 0x40, 0, 0, $offset, 0x54, 0, 0, $mask, 0x15, 0, 1, $value, 6, 0, 0, 65535, 6, 0, 0, 0);
  setsockopt($s, SOL_SOCKET, $SO_ATTACH_FILTER, pack("S x![P] P", 6, $code)) or die "cannot filter a socket: $!\n";
  # What came before the filter has not passed it.
  for (1 .. 1000) { defined recv($s, my $early, 1, 0) or last }
  return $s;
}
my @taps = ($from_peer, filtered_tap($TCP, 10, $SYN | $ACK, $SYN), filtered_tap($UDP, 16, 0xffffffff, $nonce));
print "ready ", $routed ? unpack("i", getsockopt($from_peer, IPPROTO_IP, IP_MTU)) : 0, "\n";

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
      my $kind = $protocol == $UDP ? "udp $to " . length($packet)
        : $tap != $from_peer ? "anyone $to 0"
        : ($flags & ($SYN | $ACK)) == $SYN ? "tcp $to 0" : "reply $from 0";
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
        send($udp, pack("x8 N", $nonce) . "\0" x ($size - 40), 0, $to);
      } else {
        push @calls, open_socket(SOCK_STREAM, $TCP);
        connect($calls[-1], $to);
      }
    }
    print "sent\n";
  }
}
