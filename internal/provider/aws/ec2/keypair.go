package ec2

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/service/ec2"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider/aws"
)

// keyPair names a node's key pair. One that is imported is named after its key, so another key is another pair.
func (k *chooser) keyPair(w *want) (err error) {
	path := w.EC2.KeyPairFile
	if w.keyPair = w.EC2.KeyPair; path == "" {
		return nil
	}
	if k.keys[path] == nil {
		k.keys[path], err = publicKey(k.file, path)
	}
	w.publicKey = k.keys[path]
	w.keyPair = "strake-" + k.file.Name + "-" + aws.Hash(12, string(w.publicKey))
	return err
}

func keyAddress(name string) engine.Address { return engine.At("key-pair", name) }

func (c *cloud) keyResources(wants []*want) []engine.Resource {
	wanted := map[engine.Address]*want{}
	for _, w := range wants {
		if w.publicKey != nil {
			wanted[keyAddress(w.keyPair)] = w
		}
	}
	var resources []engine.Resource
	for _, address := range sorted(wanted) {
		pair := aws.KeyPair{Address: address, Name: address.Name(), PublicKey: wanted[address].publicKey, Tags: c.owner.Tags(address)}
		r := c.session.PlanKeyPair(pair, c.seen.keys[address], aws.Refusable(func(ctx context.Context, step *engine.Step) error {
			return aws.Failed(c.session.Create(ctx, step.Token, func(ctx context.Context) (string, error) {
				return "", c.session.ImportKeyPair(ctx, step, pair, aws.Once)
			}))
		}))
		if r.Action == engine.Update {
			r.Reason = drifted
		}
		resources = append(resources, r)
	}
	for _, address := range sorted(c.seen.keys) {
		if key := c.seen.keys[address]; wanted[address] == nil {
			resources = append(resources, deletion(address, *key.KeyPairId, c.session.DeleteKeyPair(&ec2.DeleteKeyPairInput{KeyName: key.KeyName})))
		}
	}
	return resources
}
