package eks

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/service/ec2"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider/aws"
)

func keyAddress(publicKey string) engine.Address { return engine.At("key-pair", digest(publicKey)) }

// keyName follows from the key, since a key pair cannot change.
func (c *cloud) keyName(publicKey string) string {
	if publicKey == "" {
		return ""
	}
	return c.resourceName(digest(publicKey))
}

// ownKey keeps nodes from letting in whoever holds another key of the same name.
func (c *cloud) ownKey(ctx context.Context, name string) error {
	out, err := c.session.EC2.DescribeKeyPairs(ctx, &ec2.DescribeKeyPairsInput{KeyNames: []string{name}})
	if err != nil {
		return err
	}
	var tags aws.Tags
	for _, key := range out.KeyPairs {
		tags = aws.FromEC2(key.Tags)
	}
	return c.owner().Adopt("the key pair "+name, tags)
}

// keyPairs plans those of the pools' public keys, and the deletion of the others.
func (p *planner) keyPairs(pools []pool) {
	wanted := map[string]string{}
	for _, pool := range pools {
		if key := pool.RemoteAccess.PublicKey; key != "" {
			wanted[p.keyName(key)] = key
		}
	}
	for _, name := range sortedKeys(wanted) {
		address := keyAddress(wanted[name])
		pair := aws.KeyPair{Address: address, Name: name, PublicKey: []byte(wanted[name]), Tags: p.tags(address)}
		r := p.session.PlanKeyPair(pair, p.seen.keys[name], func(ctx context.Context, step *engine.Step) error {
			if err := p.session.ImportKeyPair(ctx, step, pair); !aws.Is(err, "InvalidKeyPair.Duplicate") {
				return err
			}
			return p.session.Retry(ctx, func(ctx context.Context) error { return p.ownKey(ctx, name) })
		})
		if r.Action == engine.Create {
			r.Diff = creating()
		} else {
			r.Diff = updating(r.Fields)
		}
		p.add(r)
	}
	for _, name := range sortedKeys(p.seen.keys) {
		if key := p.seen.keys[name]; wanted[name] == "" {
			p.remove(engine.Resource{Address: aws.FromEC2(key.Tags).Address(), Down: p.session.DeleteKeyPair(&ec2.DeleteKeyPairInput{KeyPairId: key.KeyPairId})})
		}
	}
}
