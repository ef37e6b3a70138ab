package ec2

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

// A batch shares its tags, so they cannot name each instance. They hold a roster instead: the nodes in the order of the
// launch index. Its items are names, or runs of them as PREFIX:FIRST:STEP:COUNT.

// longestRoster is what a tag's value holds.
const longestRoster = 256

// mostInBatch is the burst size of EC2's rate limit on launched instances.
const mostInBatch = 1000

// numbered splits a name before its final number, which is 0 if it has none.
func numbered(name string) (prefix string, number int) {
	prefix = strings.TrimRight(name, "0123456789")
	number, _ = strconv.Atoi(name[len(prefix):])
	if number == 0 || prefix+strconv.Itoa(number) != name {
		return name, 0
	}
	return prefix, number
}

// naturally orders web-2 before web-10.
func naturally(a, b string) int {
	prefixA, numberA := numbered(a)
	prefixB, numberB := numbered(b)
	return cmp.Or(cmp.Compare(prefixA, prefixB), cmp.Compare(numberA, numberB))
}

// writeRoster returns the roster of as many of the first names as one launch takes, and their count.
func writeRoster(names []string) (roster string, count int) {
	names = names[:min(len(names), mostInBatch)]
	for count < len(names) {
		item, length := run(names[count:])
		if count > 0 {
			item = "," + item
		}
		if count > 0 && len(roster)+len(item) > longestRoster {
			break
		}
		roster, count = roster+item, count+length
	}
	return roster, count
}

func run(names []string) (item string, length int) {
	prefix, first := numbered(names[0])
	if first == 0 || len(names) == 1 {
		return names[0], 1
	}
	_, second := numbered(names[1])
	step := second - first
	for length < len(names) && names[length] == prefix+strconv.Itoa(first+length*step) {
		length++
	}
	if length == 1 {
		return names[0], 1
	}
	return fmt.Sprintf("%s:%d:%d:%d", prefix, first, step, length), length
}

func readRoster(roster string) (names []string) {
	for item := range strings.SplitSeq(roster, ",") {
		prefix, numbers, isRun := strings.Cut(item, ":")
		var first, step, length int
		if _, err := fmt.Sscanf(numbers, "%d:%d:%d", &first, &step, &length); !isRun || err != nil {
			names = append(names, item)
		}
		for i := range min(length, mostInBatch) {
			names = append(names, prefix+strconv.Itoa(first+i*step))
		}
	}
	return names
}
