package connect

// Health is what a status asks of the API beside the Nodes.
type Health interface{}

// EtcdSpace looks after the size of a member's database.
type EtcdSpace interface{}
