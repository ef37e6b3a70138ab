package document

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
	"unicode/utf16"
)

// show writes a value in one line, with text in quotes.
func show(v *Value) string {
	var parts []string
	switch v.Kind {
	case Null:
		return "null"
	case String:
		return fmt.Sprintf("%q", v.Text)
	case List:
		for _, item := range v.Items {
			parts = append(parts, show(item))
		}
		return "[" + strings.Join(parts, " ") + "]"
	case Map:
		for _, entry := range v.Entries {
			parts = append(parts, entry.Key+"="+show(entry.Value))
		}
		return "{" + strings.Join(parts, " ") + "}"
	default:
		return v.Text
	}
}

func read(t *testing.T, text string) *Value {
	t.Helper()
	doc := Parse([]byte(text))
	if len(doc.Mistakes) > 0 {
		t.Fatalf("mistakes: %v", doc.Mistakes)
	}
	return doc.Root
}

func lines(n int, format string) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

func TestValues(t *testing.T) {
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune("a: é\r\n")) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for _, test := range []struct{ name, text, want string }{
		{"as written", "a: 1.30\nb: 0644\nc: off\nd: ~\ne: 1e3\nf: '1'", `{a=1.30 b=0644 c="off" d=null e=1e3 f="1"}`},
		{"keys as written", "1.10: a\nnull: b\ntrue: c", `{1.10="a" null="b" true="c"}`},
		{"colons in braces", "a: {b: [x=y:NoSchedule, ::1, http://m:5000], c:d: 1}", `{a={b=["x=y:NoSchedule" "::1" "http://m:5000"] c:d=1}}`},
		{"keys alone in braces", "a: {b, 'c', d: , e: {f}, g:,}", `{a={b=null c=null d=null e={f=null} g=null}}`},
		{"compact JSON", `{"a":1,"b" :[true,null],"c":{"d":"x:y\/\ud83d\ude00"}}`, `{a=1 b=[true null] c={d="x:y/😀"}}`},
		{"JSON with tabs", "{\n\t\"a\":\t{\n\t\t\"b\": 1\n\t},\n\t\"c\": [\n\t\t2\n\t]\n}\n", `{a={b=1} c=[2]}`},
		{"block text", "a: |\n  x:y <<< z\n  \tw\nb: >-\n  p\n  q\n", `{a="x:y <<< z\n\tw\n" b="p q"}`},
		{"spaces that end block text", "a: |-\n  x \n  $  \n\nb: 1\n", `{a="x \n$  " b=1}`},
		{"BOM and CRLF", "\ufeffa: |\r\n  x\r\n  y\r\nb: 1 # c\r\n", `{a="x\ny\n" b=1}`},
		{"UTF-16", string(wide), `{a="é"}`},
		{"markers", "%YAML 1.2\n---\na: 1\n...\n---\n# nothing\n", `{a=1}`},
		{"alias", "a: &x [1]\nb: *x\nc: &x 2\nd: *x", `{a=[1] b=[1] c=2 d=2}`},
		{"merge", "a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc:\n  x: 3\n  <<: [*a, *b]", `{a={x=1 y=1} b={y=2 z=2} c={x=3 y=1 z=2}}`},
		{"merge in braces", "a: &a {x: 1}\nb: {<<: *a, y: 2}\nc: {'<<': 1}", `{a={x=1} b={y=2 x=1} c={<<=1}}`},
		{"tags", "a: !!str 1\nb: !!int 2\nc: !!str null", `{a="1" b=2 c="null"}`},
	} {
		t.Run(test.name, func(t *testing.T) {
			if got := show(read(t, test.text)); got != test.want {
				t.Errorf("got %s, want %s", got, test.want)
			}
		})
	}
}

func TestMistakes(t *testing.T) {
	for _, test := range []struct{ text, want string }{
		{"", "1:1 the file is empty"},
		{"# only this\n---\n", "1:1 the file is empty"},
		{"a: 1\n---\nb: 2\n", "2:1 a second document"},
		{"a: 1\n---\n---\nb: 2\n", "3:1 a second document"},
		{"a: 1\nb: 2\n'a': 3\n", `3:1 duplicate key "a": it is already set on line 1`},
		{"a:\n\tb: 1\n", "2:1 not valid YAML: a tab cannot indent"},
		{"a: x\ty\n", "1:4 a tab inside a value"},
		{"a: [\"x\ty\", b]\n", "1:5 a tab inside a value"},
		{"a: 1\nb:\n  c: 1\n d: 2\n", "4:2 not valid YAML"},
		{"a:\u00a0x\nb: 1\n", "1:1 not valid YAML: there is a no-break space"},
		{"// note\n{\n\"a\": 1}", "1:1 not valid YAML: a comment starts with #"},
		{"a: 1\nb:x\nc: 1\n", "2:1 not valid YAML: a key is expected here"},
		{"a: 'x\n", "1:4 not valid YAML"},
		{"a: [1, 2\n", "1:4 not valid YAML"},
		{"a: *.example.com\n", "1:4 no anchor of this name"},
		{"a: &x [*x]\n", "1:8 this alias is inside its own anchor"},
		{"a:\n  <<: 1\n", "2:3 << merges a map"},
		{"a: * |\n", "1:"},
		{"a: [|\n  x]\n", "1:5 not valid YAML: | and >"},
		{"a: | x\n", "1:4 not valid YAML: after | or >"},
		{"a: !vault x\n", "1:4 this tag is not supported"},
		{"a: !!str\t|\n  x\n", "1:4 put a space after the tag, not a tab"},
		{"a: b\nc: \xe9\n", "2:4 this is not UTF-8"},
		{"é: \x1b[0m\n", "1:4 the control character U+001B"},
	} {
		mistakes := Parse([]byte(test.text)).Mistakes
		if len(mistakes) != 1 {
			t.Errorf("%q: got %v, want one mistake", test.text, mistakes)
			continue
		}
		m := mistakes[0]
		if got := fmt.Sprintf("%d:%d %s", m.Line, m.Column, m.Message); !strings.HasPrefix(got, test.want) {
			t.Errorf("%q: got %q, want %q", test.text, got, test.want)
		}
	}
}

func TestPositionsCountCharactersAndIgnoreTrailingSpaces(t *testing.T) {
	root := read(t, "é: one   \nb: {c: two} # x\nd:   three  # y\n")
	for want, v := range map[Position]*Value{
		{1, 4, 0}: root.Entry("é").Value, {2, 8, 0}: root.Entry("b").Value.Entry("c").Value, {3, 6, 0}: root.Entry("d").Value,
	} {
		if v.Position != want {
			t.Errorf("%s is at %v, want %v", v.Text, v.Position, want)
		}
	}
}

func TestLongMapsKeepTheirOrderAndContents(t *testing.T) {
	const outer, inner = 3*runLength + 3, runLength + 2
	var text, want strings.Builder
	for i := range outer {
		switch i % 5 {
		case 0:
			fmt.Fprintf(&text, "k%d: &a%[1]d\n", i)
			fmt.Fprintf(&want, " k%d=null", i)
		case 1:
			fmt.Fprintf(&text, "k%d:\n- x: 1\n  y: |\n    z: 1\n-\n  - 2\n", i)
			fmt.Fprintf(&want, ` k%d=[{x=1 y="z: 1\n"} [2]]`, i)
		case 2:
			fmt.Fprintf(&text, "k%d:\n%s", i, lines(inner, "  n%d: {}\n"))
			fmt.Fprintf(&want, " k%d={%s}", i, strings.TrimSpace(lines(inner, "n%d={} ")))
		case 3:
			fmt.Fprintf(&text, "# note\n\"k%d\": {\n  a: *a0\n  }\n", i)
			fmt.Fprintf(&want, " k%d={a=null}", i)
		default:
			fmt.Fprintf(&text, "k%d:\n", i)
			fmt.Fprintf(&want, " k%d=null", i)
		}
	}
	if got := show(read(t, text.String())); got != "{"+want.String()[1:]+"}" {
		t.Errorf("got %.500s", got)
	}
}

func TestFilesAtTheLimitsAreRead(t *testing.T) {
	for name, text := range map[string]string{
		"size":            "a: 1\n" + strings.Repeat("#", MaxBytes-5),
		"brackets":        strings.Repeat("[", MaxDepth) + strings.Repeat("]", MaxDepth),
		"dashes":          strings.Repeat("- ", MaxDepth) + "x",
		"items":           "[" + strings.Repeat("1,", MaxValues-1) + "]",
		"keys":            lines(MaxValues-1, "k%d: 1\n"),
		"marks in a text": "a: |\n  " + strings.Repeat("[,", 3*MaxValues),
	} {
		t.Run(name, func(t *testing.T) { read(t, text) })
	}
}

func TestFilesPastALimitAreRefusedCheaply(t *testing.T) {
	fill := func(unit string) string { return strings.Repeat(unit, (MaxBytes-16)/len(unit)) }
	bomb, merges, stairs, chain := "a0: &a0 [x, x]\n", "a0: &a0 {x: 1}\n", "", "a0: &a0 []\n"
	for i := range MaxDepth + 1 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d, *a%[2]d]\n", i+1, i)
		merges += fmt.Sprintf("a%d: &a%[1]d {<<: [*a%d, *a%[2]d, *a%[2]d]}\n", i+1, i)
		chain += fmt.Sprintf("a%d: &a%[1]d [*a%d]\n", i+1, i)
		stairs += strings.Repeat(" ", i) + "a:\n"
	}
	for _, test := range []struct{ name, text, want string }{
		{"size", strings.Repeat("#", MaxBytes+1), tooLarge},
		{"one bracket too many", strings.Repeat("[", MaxDepth+1) + strings.Repeat("]", MaxDepth+1), tooDeep},
		{"brackets", fill("["), tooDeep},
		{"dashes", fill("- "), tooDeep},
		{"indentation", stairs, tooDeep},
		{"nesting by aliases", chain, tooDeep},
		{"one item too many", "[" + strings.Repeat("1,", MaxValues-1) + "1]", tooMany},
		{"items", "[" + fill("1,"), tooMany},
		{"keys", fill("a: 1\n"), tooMany},
		{"aliases", bomb, tooMany},
		{"merges", merges, tooMany},
		{"aliases under a long key", strings.Repeat("k", 1<<20) + ":\n" + lines(5000, " k%d: 1\n") + bomb, tooMany},
		{"text by aliases", "a: &a " + strings.Repeat("x", 1<<20) + "\nb: [" + strings.Repeat("*a,", 99) + "]", tooMuchText},
	} {
		t.Run(test.name, func(t *testing.T) {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			doc := Parse([]byte(test.text))
			runtime.ReadMemStats(&after)
			if doc.Root != nil || len(doc.Mistakes) != 1 || doc.Mistakes[0].Message != test.want {
				t.Errorf("got %v, want %q", doc.Mistakes, test.want)
			}
			// This counts garbage too, so it is more than was in use at any time.
			if used := (after.TotalAlloc - before.TotalAlloc) >> 20; used > 256 {
				t.Errorf("the refusal allocated %d MiB", used)
			}
		})
	}
}
