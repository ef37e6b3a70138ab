package document

import (
	"regexp"
	"strconv"
	"strings"
)

var blockHeader = regexp.MustCompile(`^[|>]([-+]?[1-9]?|[1-9][-+])(?:[ \t]*|[ \t]+#.*)$`)

// lifter takes block scalars and runs of comments out of a text, and leaves its lines where they are. The scanner
// misreads some block scalars, takes quadratic time over others, and spends hundreds of bytes on each comment.
type lifter struct {
	// rest is the text after the present line.
	rest   string
	out    strings.Builder
	line   int
	blocks []string

	// quote is the one that is open, and plain says that unquoted text is.
	quote byte
	plain bool
	flows int
	// parent is the indentation of the last key or dash.
	parent int
	// commented says that a comment came after the last token.
	commented bool
}

// lift returns the text with a quoted stand-in for each block scalar, which holds its index in blocks.
func lift(text string) (lifted string, blocks []string, fatal *Mistake) {
	l := &lifter{rest: text, parent: -1}
	l.out.Grow(len(text))
	for l.rest != "" {
		line, ended := l.next()
		commented := l.commented
		at := l.scan(line)
		switch {
		case at < len(line) && line[at] != '#':
			header := blockHeader.FindStringSubmatch(line[at:])
			if position := (Position{Line: l.line, Column: len([]rune(line[:at])) + 1}); header == nil {
				return "", nil, &Mistake{position, "not valid YAML: after | or > the text starts on the next line; or put it in quotes"}
			} else if len(l.blocks) == MaxValues {
				return "", nil, &Mistake{position, tooMany}
			}
			l.out.WriteString(line[:at] + `"` + string(maskedBlock) + strconv.Itoa(len(l.blocks)) + "\"\n")
			l.blocks = append(l.blocks, l.block(line[at] == '>', header[1]))
			continue
		case !commented || strings.TrimLeft(line[:at], " \t") != "":
			l.out.WriteString(line)
		}
		if ended {
			l.out.WriteByte('\n')
		}
	}
	return l.out.String(), l.blocks, nil
}

func (l *lifter) next() (line string, ended bool) {
	line, l.rest, ended = strings.Cut(l.rest, "\n")
	l.line++
	return line, ended
}

func indentation(line string) int { return len(line) - len(strings.TrimLeft(line, " ")) }

func blankAt(line string, i int) bool {
	return i < 0 || i >= len(line) || line[i] == ' ' || line[i] == '\t'
}

func isMarker(line string) bool {
	return (strings.HasPrefix(line, "---") || strings.HasPrefix(line, "...")) && blankAt(line, 3)
}

// scan follows one line, up to a comment or the header of a block scalar, and returns where it stopped.
func (l *lifter) scan(line string) int {
	i := indentation(line)
	if isMarker(line) {
		i, l.parent, l.plain = 3, -1, false
	} else if i < len(line) && i <= l.parent && l.flows == 0 {
		l.plain = false
	}
	// start is where what may turn out to be a key began.
	for start := -1; i < len(line); i++ {
		c := line[i]
		switch {
		case l.quote == '"' && c == '\\':
			i++
		case l.quote != 0:
			if c == l.quote {
				l.quote = 0
			}
		case c == ' ' || c == '\t':
		case c == '#' && (!l.plain || blankAt(line, i-1)):
			l.plain, l.commented = false, true
			return i
		case (c == '|' || c == '>') && !l.plain && l.flows == 0:
			l.commented = false
			return i
		default:
			if l.commented = false; start < 0 {
				start = i
			}
			if !l.endsKey(line, i) {
				i = l.token(line, i)
			} else if l.plain = false; l.flows == 0 {
				l.parent, start = start, -1
			}
		}
	}
	return len(line)
}

// endsKey reports whether the character at i is a colon, dash or question mark after which a value starts.
func (l *lifter) endsKey(line string, i int) bool {
	if line[i] == ':' {
		return blankAt(line, i+1) || l.flows > 0 && !l.plain
	}
	return (line[i] == '-' || line[i] == '?') && !l.plain && blankAt(line, i+1)
}

// token follows any other character, and returns the index of the last one that goes with it.
func (l *lifter) token(line string, i int) int {
	switch c := line[i]; {
	case (c == '[' || c == '{') && (!l.plain || l.flows > 0):
		l.flows, l.plain = l.flows+1, false
	case (c == ']' || c == '}') && l.flows > 0:
		l.flows, l.plain = l.flows-1, false
	case c == ',' && l.flows > 0:
		l.plain = false
	case l.plain:
	case c == '"' || c == '\'':
		l.quote = c
	case c == '&' || c == '*' || c == '!':
		for !blankAt(line, i+1) && (l.flows == 0 || !strings.ContainsRune(",[]{}", rune(line[i+1]))) {
			i++
		}
	default:
		l.plain = true
	}
	return i
}

// block reads the lines of a block scalar, by section 8.1 of YAML 1.2.
func (l *lifter) block(folded bool, options string) string {
	indent, least := -1, l.parent+1
	if n, err := strconv.Atoi(strings.Trim(options, "+-")); err == nil {
		indent = max(l.parent, 0) + n
	}
	var text strings.Builder
	// breaks counts the line ends since the last text, and joins says that this text may be folded into the next.
	breaks, joins := 0, false
	for l.rest != "" {
		line, _, ended := strings.Cut(l.rest, "\n")
		spaces := indentation(line)
		if least = max(least, spaces); spaces < len(line) && indent < 0 {
			indent = least
		}
		if spaces < len(line) && (spaces < indent || isMarker(line)) {
			break
		}
		l.next()
		l.out.WriteByte('\n')
		if indent >= 0 && len(line) > indent {
			flush := folded && !blankAt(line, indent)
			if joins && flush {
				if breaks--; breaks == 0 {
					text.WriteByte(' ')
				}
			}
			text.WriteString(strings.Repeat("\n", breaks))
			text.WriteString(line[indent:])
			breaks, joins = 0, flush
		}
		if ended {
			breaks++
		}
	}
	switch {
	case strings.Contains(options, "+"):
	case strings.Contains(options, "-"), text.Len() == 0:
		breaks = 0
	default:
		breaks = min(breaks, 1)
	}
	return text.String() + strings.Repeat("\n", breaks)
}
