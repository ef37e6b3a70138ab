package agent

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/strake-k8s/strake/internal/node/system"
)

// markPrefix and a UUID say that what precedes them is Strake's unfinished work. No mkfs writes there.
const markPrefix = "strake-unfinished-"

// tailOf is where the last whole MiB of a volume starts. A new file system ends there, and the mark follows.
func tailOf(size int64) int64 { return max(size/mib-1, 0) * mib }

func (d *device) identify(ctx context.Context) (Identity, error) {
	id := Identity{
		Number: d.number, Serial: d.serial(), Size: d.size, Sector: d.sector,
		Indivisible: system.Exists(d.sys+"/partition") || system.Exists(d.sys+"/dm"), Contents: map[int]Contents{},
	}
	kernel, err := d.kernelPartitions()
	if err != nil {
		return id, err
	}
	for _, p := range kernel {
		id.Kernel = append(id.Kernel, p.Partition)
	}
	if id.Contents[0], err = d.contents(ctx, Partition{Size: d.size}); err != nil || id.Contents[0].Table != "gpt" {
		return id, err
	}
	if err := d.dropCache(); err != nil {
		return id, err
	}
	if id.Entries, err = d.entries(ctx); err != nil {
		return id, err
	}
	for _, p := range id.Entries {
		if id.Contents[p.N], err = d.contents(ctx, p); err != nil {
			return id, err
		}
	}
	return id, nil
}

// entries reads the GPT.
func (d *device) entries(ctx context.Context) ([]Partition, error) {
	out, err := system.Run(ctx, "partx", "--raw", "--noheadings", "-o", "NR,START,SECTORS,UUID,TYPE", "-", d.node)
	if err != nil {
		return nil, err
	}
	var entries []Partition
	for line := range strings.Lines(string(out)) {
		var p Partition
		if _, err := fmt.Sscan(line, &p.N, &p.Start, &p.Size, &p.GUID, &p.Type); err != nil {
			return nil, fmt.Errorf("partx printed %q: %w", line, err)
		}
		p.Start, p.Size = p.Start*sysSector, p.Size*sysSector
		entries = append(entries, p)
	}
	return entries, nil
}

// signature returns blkid's findings in a range, as lines of KEY=VALUE.
func (d *device) signature(ctx context.Context, offset, size int64) (string, error) {
	out, err := system.Command(ctx, "blkid", "-p", "--no-part-details", "-o", "export",
		"-s", "TYPE", "-s", "UUID", "-s", "PTTYPE", "-s", "PTUUID", "-O", decimal(offset), "-S", decimal(size), d.node).CombinedOutput()
	found := strings.TrimSpace(string(out))
	const nothingFound, severalFound = 2, 8
	// blkid also reports that it found nothing when it could not read, but then it is not silent.
	switch status := system.ExitStatus(err); {
	case status == 0, status == nothingFound && found == "":
		return found, nil
	case status == severalFound:
		return "TYPE=" + Mixed, nil
	}
	return "", fmt.Errorf("blkid: %w%s", err, system.Tail(found))
}

// contents describes the whole disk or a partition, which needs no node of its own for this.
func (d *device) contents(ctx context.Context, p Partition) (Contents, error) {
	found, err := d.signature(ctx, p.Start, p.Size)
	if err != nil {
		return Contents{}, err
	}
	values := map[string]string{}
	for line := range strings.SplitSeq(found, "\n") {
		key, value, _ := strings.Cut(line, "=")
		values[key] = value
	}
	c := Contents{Filesystem: values["TYPE"], UUID: values["UUID"], Table: values["PTTYPE"], TableID: values["PTUUID"]}
	tail := tailOf(p.Size)
	mark, err := d.read(p.Start+tail, 64)
	if err != nil {
		return c, err
	}
	mark = slices.DeleteFunc(mark, func(b byte) bool { return (b < 'a' || b > 'z') && (b < '0' || b > '9') && b != '-' })
	if uuid, marked := strings.CutPrefix(string(mark), markPrefix); marked {
		c.Mark = uuid
	}
	switch {
	case c.Filesystem == "xfs":
		const inProgress = 126
		flag, err := d.read(p.Start+inProgress, 1)
		if err != nil {
			return c, err
		}
		c.Unfinished = flag[0] != 0
	case c.Filesystem == "" && c.Table == "":
		data, err := d.ends(p)
		if err != nil {
			return c, err
		}
		if c.Zeros = len(data) == 0; !c.Zeros && p.N == 0 {
			c.Checksum = fmt.Sprintf("%.6x", sha256.Sum256(data))
		}
	}
	return c, nil
}

// ends returns the bytes other than zero in the first MiB of a range and in its tail.
func (d *device) ends(p Partition) ([]byte, error) {
	tail, err := d.read(p.Start+tailOf(p.Size), p.Size-tailOf(p.Size))
	if err != nil {
		return nil, err
	}
	head, err := d.read(p.Start, min(mib, d.size-p.Start))
	return slices.DeleteFunc(append(head, tail...), func(b byte) bool { return b == 0 }), err
}

var xfsGeometry = regexp.MustCompile(`data += +bsize=([0-9]+) +blocks=([0-9]+)`)

// spans returns the bytes that the file system at offset covers, from its superblock. target is where it is mounted.
func (d *device) spans(ctx context.Context, offset int64, filesystem, target string) (int64, error) {
	little, big := binary.LittleEndian, binary.BigEndian
	var at, length int64
	var size func(super []byte) int64
	switch filesystem {
	case "ext4":
		at, length, size = 1024, 1024, func(super []byte) int64 {
			blocks := int64(little.Uint32(super[0x150:]))<<32 + int64(little.Uint32(super[0x04:]))
			return blocks * 1024 << little.Uint32(super[0x18:])
		}
	case "xfs":
		// While it is mounted, the superblock on the disk lags behind.
		if spans, ok := mountedXFSSpans(ctx, target); ok {
			return spans, nil
		}
		at, length, size = 0, 16, func(super []byte) int64 { return int64(big.Uint32(super[4:])) * int64(big.Uint64(super[8:])) }
	case "btrfs":
		// This is the size of this device in the superblock's device item, and not that of the whole file system.
		at, length, size = 64<<10+0xd1, 8, func(field []byte) int64 { return int64(little.Uint64(field)) }
	case "swap":
		at, length, size = 1028, 4, func(lastPage []byte) int64 { return int64(little.Uint32(lastPage)) * int64(os.Getpagesize()) }
	default:
		return 0, nil
	}
	data, err := d.read(offset+at, length)
	if err != nil {
		return 0, err
	}
	return size(data), nil
}

func mountedXFSSpans(ctx context.Context, target string) (int64, bool) {
	if target == "" {
		return 0, false
	}
	out, _ := system.Run(ctx, "xfs_growfs", "-n", target) // A host need not have it yet.
	match := xfsGeometry.FindStringSubmatch(string(out))
	if match == nil {
		return 0, false
	}
	var unit, blocks int64
	_, err := fmt.Sscan(match[1]+" "+match[2], &unit, &blocks)
	return unit * blocks, err == nil
}

func decimal[N int | int64](n N) string { return strconv.FormatInt(int64(n), 10) }
