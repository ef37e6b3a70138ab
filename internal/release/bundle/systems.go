package bundle

// ArchiveSystems returns the systems that an archive holds packages for, such as debian-13.
func ArchiveSystems(path string) ([]string, error) {
	archive, err := openArchive(path)
	if err != nil {
		return nil, err
	}
	defer archive.close()
	var systems []string
	for _, r := range archive.Repositories {
		systems = append(systems, r.System)
	}
	return systems, nil
}
