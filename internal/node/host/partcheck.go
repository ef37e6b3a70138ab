package host

// WithCheck gives a part a Check that prints one line on what is wrong. A plan shows that line, as does a failed apply.
func (p Part) WithCheck(script string) Part {
	p.Check, p.verify = "exec >&2\n"+script, script
	return p
}
