package addon

// Secrets returns what the Secrets among the file's manifests hold, for masking it elsewhere.
func (s *Set) Secrets() (values []string) {
	for _, a := range s.addons {
		for _, o := range a.manifests {
			if o.GetKind() == "Secret" {
				values = append(values, o.Secrets()...)
			}
		}
	}
	return values
}
