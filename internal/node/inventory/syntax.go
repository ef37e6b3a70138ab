package inventory

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

const (
	signature = "# Written by Strake"
	header    = signature + ", which replaces this file. Put your own variables in group_vars and host_vars.\n"
)

// template matches the start of anything that Jinja would act on.
var template = regexp.MustCompile(`\{[{%#]`)

// notLiteral matches values that Python cannot take for a number, a list, True or None, as Ansible's INI would.
var notLiteral = regexp.MustCompile(`^(/|-o |[a-z][\w.-]*$|\d+\.\d+\.\d+\.\d+$)`)

func renderINI(entries []entry, groups []group) []byte {
	text := []byte(header + "\n[all]\n")
	for _, host := range entries {
		text = append(text, host.name...)
		for _, v := range host.variables {
			text = fmt.Appendf(text, " %s=%s", v.name, iniValue(v))
		}
		text = append(text, '\n')
	}
	for _, g := range groups {
		text = fmt.Appendf(text, "\n[%s]\n", g.name)
		for _, host := range g.hosts {
			text = fmt.Appendf(text, "%s\n", host)
		}
	}
	return fmt.Appendf(text, "\n[%s:children]\n%s\n%s\n", wholeCluster, controlPlanes, workers)
}

// iniValue quotes for each of a value's readers, the last first: Jinja, Python and a shell-like splitter.
func iniValue(v variable) string {
	value := v.value
	if template.MatchString(value) {
		// INI has no way to mark a value as no template.
		value = strings.ReplaceAll(value, "{", "{{ '{' }}")
	}
	quoted := strconv.Quote(value)
	if !v.number && (!notLiteral.MatchString(value) || strings.ContainsFunc(value, notPrint)) {
		value = quoted
	}
	if plainWord.MatchString(value) {
		return value
	}
	if !strings.Contains(value, "'") {
		return "'" + value + "'"
	}
	return `"` + escaped(value) + `"`
}

func notPrint(r rune) bool { return !strconv.IsPrint(r) }

// renderYAML quotes every string, since Ansible reads YAML 1.1, where `no` and `1:2:3` are not strings. Go's escapes
// are all YAML's too.
func renderYAML(entries []entry, groups []group) []byte {
	text := []byte(header + "all:\n  hosts:\n")
	for _, host := range entries {
		text = fmt.Appendf(text, "    %q:\n", host.name)
		for _, v := range host.variables {
			value := strconv.Quote(v.value)
			if v.number {
				value = v.value
			} else if template.MatchString(v.value) {
				value = "!unsafe " + value
			}
			text = fmt.Appendf(text, "      %s: %s\n", v.name, value)
		}
	}
	text = append(text, "  children:\n"...)
	for _, g := range groups {
		text = fmt.Appendf(text, "    %s:\n      hosts:\n", g.name)
		for _, host := range g.hosts {
			text = fmt.Appendf(text, "        %q:\n", host)
		}
	}
	return fmt.Appendf(text, "    %s:\n      children:\n        %s:\n        %s:\n", wholeCluster, controlPlanes, workers)
}
