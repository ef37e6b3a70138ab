package upcloud

import "testing"

func TestTheDefaultImageIsOnlyForNewServers(t *testing.T) {
	a := start(t)
	a.applies()
	a.edit("image: debian-12", "timeZone: UTC")
	a.plans()

	a.edit("      b: {}\n", "      b: {tags: {team: web}}\n      c: {}\n")
	a.applies("Debian GNU/Linux 13 (Trixie)")
	a.shows("server", "demo-b", "debian-12")
	a.Strake(0, "plan --replace b"+until, "--replace names it", "debian-12 → debian-13")

	a.edit("b: {tags", "b: {image: debian-13, tags", "c: {}", "c: {image: debian-13}")
	a.plans("replace machine/b")
}
