package ec2

import "testing"

func TestTheDefaultImageIsOnlyForNewMachines(t *testing.T) {
	w := start(t, oneZone+"pools: {n: {count: 1, image: debian-12}}")
	w.apply("debian-12-amd64-")
	old := *w.instance("t-n-1").ImageId
	w.edit(", image: debian-12", "")
	w.plans()

	w.edit("count: 1", "count: 2, tags: {team: web}")
	w.plans("update machine/t-n-1", "create machine/t-n-2")
	w.apply("debian-13-amd64-")
	equal(t, *w.instance("t-n-1").ImageId, old)
	w.Strake(0, "plan --replace t-n-1"+until, "--replace names it", "debian-12 → debian-13")

	// The update has left the record of the first machine's image as it was.
	w.edit("count: 2", "count: 2, image: debian-13")
	w.plans("replace machine/t-n-1")
	w.destroy()
}
