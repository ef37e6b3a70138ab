package eks

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/yaml"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube"
)

// rowsAnnotation lists the principals whose rows in aws-auth are Strake's.
const rowsAnnotation = "strake.dev/principals"

const nodeUsername = "system:node:{{EC2PrivateDNSName}}"

func (p *planner) awsAuth(have *corev1.ConfigMap) {
	first, fields, err := p.mergeAuth(have, true)
	if err != nil {
		p.refuse("%w", err)
		return
	}
	p.edit(awsAuthAddress, fields, p.writeAuth(true), append(p.addresses("principal"), p.clusterAddress()))
	if _, retired, err := p.mergeAuth(first, false); err == nil && len(retired) > 0 {
		p.remove(engine.Resource{
			Address: retiredAddress, Layer: engine.Kubernetes, After: append(p.addresses("principal"), awsAuthAddress),
			Diff: engine.Diff{Fields: retired}, Down: p.editing(awsAuthAddress, p.writeAuth(false)),
		})
	}
}

// authRow is a row of mapRoles or mapUsers. It keeps any key, since most rows are others'.
type authRow map[string]any

func (r authRow) arn() string {
	role, _ := r["rolearn"].(string)
	user, _ := r["userarn"].(string)
	return cmp.Or(role, user)
}

func (r authRow) String() string {
	return fmt.Sprint(r["username"], " ", cmp.Or(r["groups"], any("[]")))
}

// authRows returns Strake's rows by ARN. There are none once the cluster has access entries.
func (c *cloud) authRows() map[string]authRow {
	rows := map[string]authRow{}
	if c.authentication() != v1.EKSAuthConfigMap {
		return rows
	}
	for arn, p := range c.principals() {
		key := "userarn"
		if prefix, _, isRole := strings.Cut(arn, ":role/"); isRole {
			// The authenticator sees a role without its path.
			key, arn = "rolearn", prefix+":role/"+path.Base(arn)
		}
		if p.Node {
			p.Username, p.Groups = nodeUsername, []string{"system:bootstrappers", "system:nodes"}
		}
		rows[arn] = authRow{key: arn, "username": cmp.Or(p.Username, arn), "groups": append([]string{}, p.Groups...)}
	}
	return rows
}

func readAuth(ctx context.Context, client *kube.Client) (*corev1.ConfigMap, error) {
	auth, err := client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, "aws-auth", metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "aws-auth"}}, nil
	}
	return auth, err
}

// mergeAuth returns aws-auth with Strake's rows as they should be, and with all others as they are. With keepNodes, no
// row of nodes is taken out.
func (c *cloud) mergeAuth(have *corev1.ConfigMap, keepNodes bool) (*corev1.ConfigMap, []engine.Field, error) {
	merged, wanted := have.DeepCopy(), c.authRows()
	if merged.Data == nil {
		merged.Data = map[string]string{}
	}
	var ours []string
	_ = json.Unmarshal([]byte(have.Annotations[rowsAnnotation]), &ours) // With no list, no row is Strake's.
	before, after, listed := map[string]string{}, map[string]string{}, sortedKeys(wanted)
	for key, column := range map[string]string{"mapRoles": "rolearn", "mapUsers": "userarn"} {
		var rows []authRow
		if err := yaml.Unmarshal([]byte(have.Data[key]), &rows); err != nil {
			return nil, nil, fmt.Errorf("%s in the ConfigMap kube-system/aws-auth cannot be read, so Strake leaves it alone: repair it. %w", key, err)
		}
		rows = slices.DeleteFunc(rows, func(row authRow) bool {
			arn := row.arn()
			// EKS's managed groups may depend on the same row.
			shared := slices.ContainsFunc(c.pools(), func(p pool) bool { return p.managed && path.Base(c.poolRoleARN(p)) == path.Base(arn) })
			if wanted[arn] == nil && (!slices.Contains(ours, arn) || shared) {
				return false
			}
			if wanted[arn] == nil && keepNodes && row["username"] == nodeUsername {
				listed = append(listed, arn)
				return false
			}
			before[arn] = row.String()
			return true
		})
		for _, arn := range sortedKeys(wanted) {
			if wanted[arn][column] != nil {
				rows, after[arn] = append(rows, wanted[arn]), wanted[arn].String()
			}
		}
		text, err := yaml.Marshal(append([]authRow{}, rows...))
		if err != nil {
			return nil, nil, err
		}
		merged.Data[key] = string(text)
	}
	list, err := json.Marshal(set(listed))
	if metav1.SetMetaDataAnnotation(&merged.ObjectMeta, rowsAnnotation, string(list)); len(listed) == 0 {
		delete(merged.Annotations, rowsAnnotation)
	}
	return merged, engine.DifferMaps("", before, after), err
}

// writeAuth reads again whenever EKS has written in between, as it does for each managed group.
func (c *cloud) writeAuth(keepNodes bool) editor {
	raced := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	return func(ctx context.Context, client *kube.Client) (left bool, err error) {
		maps := client.CoreV1().ConfigMaps(metav1.NamespaceSystem)
		err = retry.OnError(retry.DefaultBackoff, raced, func() error {
			have, err := readAuth(ctx, client)
			if err != nil {
				return err
			}
			merged, _, err := c.mergeAuth(have, keepNodes)
			if err != nil {
				return err
			}
			if left = metav1.HasAnnotation(merged.ObjectMeta, rowsAnnotation); have.ResourceVersion == "" {
				_, err = maps.Create(ctx, merged, metav1.CreateOptions{})
			} else {
				_, err = maps.Update(ctx, merged, metav1.UpdateOptions{})
			}
			return err
		})
		return left, err
	}
}
