package system

const (
	// ProgramDir holds strake-node, in a file that is named by its checksum.
	ProgramDir = "/opt/strake/node"
	// Program is a link to the strake-node that was installed last. Units run this.
	Program = ProgramDir + "/strake-node"
)
