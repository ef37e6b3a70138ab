package kube

import (
	"cmp"
	_ "embed"
	"net"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

//go:embed probe.sh
var probeScript string

// serveScript FOLDER ADDRESS PAGE... serves the named pages, and logs their names. No other server has them, so fetching
// one proves who answered. Each page also has a 64 KiB version, which needs full-size packets.
const serveScript = `cd "$1" && address=$2 && shift 2 && text=x && while [ ${#text} -lt 65536 ]; do text=$text$text; done &&
for page; do echo ok >"$page" && echo "$text" >"$page` + largeSuffix + `" && echo "$page"; done && exec httpd -f -p "$address" -h .`

const largeSuffix = ".large"

const (
	// verifyName names the ServiceAccount and the Service, and the label that the Service selects.
	verifyName = "verify"
	serverPort = 8080
)

func (v *verifier) pod(name, node string, containers ...corev1.Container) *corev1.Pod {
	for i := range containers {
		c := &containers[i]
		c.Image, c.ImagePullPolicy = v.image, corev1.PullIfNotPresent
		c.TerminationMessagePolicy = corev1.TerminationMessageFallbackToLogsOnError
		c.SecurityContext = &corev1.SecurityContext{
			AllowPrivilegeEscalation: new(false),
			Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		}
	}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PodSpec{
			NodeName:                      node,
			Containers:                    containers,
			RestartPolicy:                 corev1.RestartPolicyNever,
			Tolerations:                   []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
			TerminationGracePeriodSeconds: new(int64(0)),
			ActiveDeadlineSeconds:         new(int64(verifyLife / time.Second)),
			ServiceAccountName:            verifyName,
			AutomountServiceAccountToken:  new(false),
			SecurityContext: &corev1.PodSecurityContext{
				RunAsNonRoot:   new(true),
				RunAsUser:      new(int64(65534)),
				RunAsGroup:     new(int64(65534)),
				SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
			},
		},
	}
}

// server has a page named after itself, and one named after the namespace that all servers share.
func (v *verifier) server(name, node string) *corev1.Pod {
	pod := v.pod(name, node, corev1.Container{
		Name:         "server",
		Command:      []string{"sh", "-c", escape(serveScript), "serve", "/www", strconv.Itoa(serverPort), name, v.namespace},
		VolumeMounts: []corev1.VolumeMount{{Name: "www", MountPath: "/www"}},
	})
	pod.Labels = map[string]string{verifyName: "server"}
	pod.Spec.Volumes = []corev1.Volume{{Name: "www", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
	return pod
}

// client has a container for each probe, whose exit status and termination message are the result.
func (v *verifier) client(name, node string, probes []probe) *corev1.Pod {
	var containers []corev1.Container
	for _, p := range probes {
		command := []string{"sh", "-c", escape(probeScript), "probe", corev1.TerminationMessagePathDefault, strconv.Itoa(int(cmp.Or(p.timeout, probeTimeout) / time.Second))}
		containers = append(containers, corev1.Container{Name: p.container, Command: append(command, p.targets...)})
	}
	return v.pod(name, node, containers...)
}

// escape keeps a script from the kubelet's expansion of $(NAME) in commands.
func escape(script string) string { return strings.ReplaceAll(script, "$", "$$") }

func verifyService() *corev1.Service {
	return &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: verifyName},
		Spec: corev1.ServiceSpec{
			Selector: map[string]string{verifyName: "server"},
			Ports:    []corev1.ServicePort{{Port: serverPort, TargetPort: intstr.FromInt32(serverPort)}},
		},
	}
}

// target is an argument of probe.sh.
func target(name, host, page string) string {
	return name + "=http://" + net.JoinHostPort(host, strconv.Itoa(serverPort)) + "/" + page
}
