package eks

import (
	"context"

	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"

	v1 "github.com/strake-k8s/strake/api/v1"
)

// classes are the cluster's storage classes and node classes, by name. Encryption is a default only for those that are
// new: a storage class's parameters cannot change, and a change to a node class replaces its nodes.
type classes struct {
	storage map[string]storagev1.StorageClass
	nodes   map[string]v1.Object
	// deployments are read with them, for the survey of what the user runs.
	deployments []string
	// err says why they were not read.
	err error
}

func (c *cloud) readClasses(ctx context.Context, w *observed) error {
	seen := &w.classes
	if len(c.eks.StorageClasses) == 0 && c.eks.Karpenter == nil && !c.needsSurvey(w) {
		return nil
	}
	client, err := c.kube(ctx)
	if err != nil {
		return err
	}
	defer client.Close()
	if c.needsSurvey(w) {
		if seen.deployments, err = readDeployments(ctx, client); err != nil {
			return err
		}
	}
	storage, err := client.StorageV1().StorageClasses().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	seen.storage, seen.nodes = map[string]storagev1.StorageClass{}, map[string]v1.Object{}
	for _, class := range storage.Items {
		seen.storage[class.Name] = class
	}
	if c.eks.Karpenter == nil {
		return nil
	}
	objects, err := dynamic.NewForConfig(client.Config)
	if err != nil {
		return err
	}
	nodes, err := objects.Resource(nodeClasses).List(ctx, metav1.ListOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return err
	}
	for _, class := range nodes.Items {
		seen.nodes[class.GetName()], _ = class.Object["spec"].(map[string]any)
	}
	return nil
}

// encryption returns a storage class's parameter "encrypted", or "" if it is to have none.
func (seen classes) encryption(name string, spec v1.EKSStorageClass) string {
	switch class, exists := seen.storage[name]; {
	case !orTrue(spec.Encrypted):
		return "false"
	case exists && spec.Encrypted == nil && spec.KMSKey == "":
		return class.Parameters["encrypted"]
	}
	return "true"
}
