package addon

import (
	"fmt"
	"strings"
)

const (
	configMaps = "/api/v1/namespaces/default/configmaps/"
	crds       = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/"
)

func configMap(name, data string) string {
	return fmt.Sprintf("---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s}\ndata: {%s}\n", name, data)
}

// crd returns the CRD of KINDs.test.example, whose spec has the given fields.
func crd(kind, scope string, fields ...string) string {
	var properties []string
	for _, field := range fields {
		properties = append(properties, field+": {type: string}")
	}
	return fmt.Sprintf(`---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[1]ss.test.example}
spec:
  group: test.example
  scope: %[3]s
  names: {kind: %[2]s, plural: %[1]ss}
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: { %[4]s }}}}
`, strings.ToLower(kind), kind, scope, strings.Join(properties, ", "))
}

func custom(kind, name, spec string) string {
	return fmt.Sprintf("---\napiVersion: test.example/v1\nkind: %s\nmetadata: {name: %s}\nspec: { %s }\n", kind, name, spec)
}

func deployment(name, app string) string {
	return fmt.Sprintf(`---
apiVersion: apps/v1
kind: Deployment
metadata: {name: %s}
spec:
  replicas: 1
  selector: {matchLabels: {app: %[2]s}}
  template:
    metadata: {labels: {app: %[2]s}}
    spec:
      containers:
      - name: main
        image: example.invalid/app:1
        resources: {requests: {cpu: 0.5, memory: 1024Mi}}
        ports: [{containerPort: 80}]
`, name, app)
}

// readyOnRequest plays the controller of a Deployment, once a step says that it is waiting for it.
func (w *fixture) readyOnRequest(name string) {
	path := "/apis/apps/v1/namespaces/default/deployments/" + name
	w.onNote = func(text string) {
		if !strings.Contains(text, "Deployment default/"+name+" is not ready") {
			return
		}
		err := w.patchAs("kube-controller-manager", path+"/status", `{"status": {"observedGeneration": `+w.field(path, "metadata", "generation")+`,
			"replicas": 1, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1, "conditions": [
			{"type": "Available", "status": "True"}, {"type": "Progressing", "status": "True", "reason": "NewReplicaSetAvailable"}]}}`)
		if err != nil {
			w.t.Error(err)
		}
	}
}
