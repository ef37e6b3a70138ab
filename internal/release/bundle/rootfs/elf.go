package rootfs

import (
	"bufio"
	"debug/elf"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"os"
	"strings"
)

// readNeeds returns the path of a 64-bit ELF file's loader, and the names of its libraries. Like the loader, it goes by
// segments alone: the section tables of conda-forge's Go programs are broken, and debug/elf refuses them.
func readNeeds(path string) ([]string, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	from := func(offset uint64) io.Reader { return io.NewSectionReader(file, int64(offset), math.MaxInt32) }

	var header elf.Header64
	if binary.Read(from(0), binary.LittleEndian, &header) != nil || string(header.Ident[:6]) != elf.ELFMAG+"\x02\x01" {
		return nil, errors.New("it is not a 64-bit little-endian ELF file")
	}
	segments := make([]elf.Prog64, header.Phnum)
	if err := binary.Read(from(header.Phoff), binary.LittleEndian, segments); err != nil {
		return nil, err
	}
	var offsets []uint64
	for _, segment := range segments {
		switch elf.ProgType(segment.Type) {
		case elf.PT_INTERP:
			offsets = append(offsets, segment.Off)
		case elf.PT_DYNAMIC:
			entries := make([]elf.Dyn64, segment.Filesz/uint64(binary.Size(elf.Dyn64{})))
			if err := binary.Read(from(segment.Off), binary.LittleEndian, entries); err != nil {
				return nil, err
			}
			offsets = append(offsets, nameOffsets(entries, segments)...)
		}
	}
	var needs []string
	for _, offset := range offsets {
		need, err := bufio.NewReader(from(offset)).ReadString(0)
		if err != nil {
			return nil, err
		}
		needs = append(needs, strings.TrimSuffix(need, "\x00"))
	}
	return needs, nil
}

// nameOffsets returns where in the file the names of the needed libraries are.
func nameOffsets(entries []elf.Dyn64, segments []elf.Prog64) []uint64 {
	var table uint64
	var offsets []uint64
	for _, entry := range entries {
		switch elf.DynTag(entry.Tag) {
		case elf.DT_STRTAB:
			table = entry.Val
		case elf.DT_NEEDED:
			offsets = append(offsets, entry.Val)
		}
	}
	for _, segment := range segments {
		if elf.ProgType(segment.Type) == elf.PT_LOAD && segment.Vaddr <= table && table < segment.Vaddr+segment.Filesz {
			for i := range offsets {
				offsets[i] += table - segment.Vaddr + segment.Off
			}
			break
		}
	}
	return offsets
}
