package support

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/strake-k8s/strake/internal/secret"
)

// rules say what becomes of a value by its key. One under any other key stays only if it is known to be harmless.
type rules struct {
	// shown have names and states, as text or as a list of texts.
	shown []string
	// labels are maps of names.
	labels []string
	// hidden lose every value below them, and keep only their shape.
	hidden []string
	// dropped go altogether.
	dropped []string
}

var (
	fileRules = rules{
		shown: strings.Fields(`apiVersion kind name role cni image from transfer chart repo packages units after mount filesystem
			device source manifests user installerUser owner swap modules zones subnets search extraSANs extraHostnames http https
			binaries runtime images otherImages pools nodes bucket protocol hostPath mountPath schedule`),
		labels: []string{"labels"},
		hidden: strings.Fields(`values script check content userData userDataOverride password extraEnvs annotations`),
	}
	objectRules = rules{
		shown: strings.Fields(`apiVersion kind name generateName namespace uid resourceVersion image imageID containerID names nodeName
			reason message type status phase action component host reportingComponent reportingInstance fieldPath key operator effect
			mountPath subPath protocol scheme port targetPort qosClass serviceAccount serviceAccountName priorityClassName secretName
			schedulerName topologyKey add drop resource resourceName finalizers providerID osImage architecture operatingSystem
			kernelVersion kubeletVersion containerRuntimeVersion ipFamilies sessionAffinity medium cpu memory ephemeral-storage`),
		labels: strings.Fields(`labels matchLabels nodeSelector selector`),
		hidden: strings.Fields(`env httpHeaders annotations volumeAttributes options`),
		// The last applied configuration is a whole object, unmasked.
		dropped: strings.Fields(`managedFields continue kubectl.kubernetes.io/last-applied-configuration`),
	}
)

// masker masks a tree of JSON's types, and has secrets learn what it takes out.
type masker struct {
	*secrets
	rules
}

func (m masker) mask(key string, value any) any {
	if slices.Contains(m.hidden, key) {
		return m.hide(key, key, value)
	}
	switch value := value.(type) {
	case map[string]any:
		return m.maskMap(key, value)
	case []any:
		if key == "command" || key == "args" || key == "kubeletArgs" {
			return m.maskArguments(value, key == "command")
		}
		for i, item := range value {
			value[i] = m.mask(key, item)
		}
	case string:
		if !slices.Contains(m.shown, key) {
			return m.setting(key, value)
		}
		m.learnURLs(value)
	case float64:
		if secret.Named(key) {
			return m.hide(key, key, value)
		}
	}
	return value
}

func (m masker) maskMap(key string, fields map[string]any) map[string]any {
	for name, field := range fields {
		_, text := field.(string)
		switch {
		case slices.Contains(m.dropped, name):
			delete(fields, name)
		// A container's last words and a probe's output are of a log, which is left out where it may have a Secret.
		case text && name == "message" && (key == "terminated" || fields["reason"] == "Unhealthy" || fields["reason"] == "ProbeWarning"):
			fields[name] = secret.Mask
		case text && slices.Contains(m.labels, key) && !secret.Named(name):
		case text && name == "value":
			fields[name] = m.setting(nameOf(fields), field.(string))
		default:
			fields[name] = m.mask(name, field)
		}
	}
	return fields
}

// nameOf returns the name in a pair of a name and a value.
func nameOf(pair map[string]any) string {
	name, _ := pair["name"].(string)
	return name
}

// hide masks every value below the key top. name is the nearest key.
func (m masker) hide(top, name string, value any) any {
	// A chart's keys mean what the chart likes, so none of them vouches for its value.
	if top == "values" && !secret.Named(name) {
		name = ""
	}
	switch value := value.(type) {
	case map[string]any:
		variable := top == "env" || top == "extraEnvs" || top == "httpHeaders"
		for key, field := range value {
			switch {
			case slices.Contains(m.dropped, key):
				delete(value, key)
			case variable && (key == "name" || key == "valueFrom"):
			case key == "value":
				value[key] = m.hide(top, nameOf(value), field)
			default:
				value[key] = m.hide(top, key, field)
			}
		}
	case []any:
		for i, item := range value {
			value[i] = m.hide(top, name, item)
		}
	case string:
		m.learnSetting(name, value)
		return secret.Mask
	case float64:
		m.learnSetting(name, strconv.FormatFloat(value, 'f', -1, 64))
		return secret.Mask
	}
	return value
}

// setting returns a value if it is known to be harmless.
func (m masker) setting(name, value string) string {
	if _, err := time.Parse(time.RFC3339Nano, value); err == nil || m.harmless(name, value) {
		return value
	}
	m.learnSetting(name, value)
	return secret.Mask
}

var (
	flagName    = regexp.MustCompile(`^(?:--[a-z][\w.-]*|-[a-z]{1,4})$`)
	programName = regexp.MustCompile(`^[\w./-]+$`)
)

// maskArguments keeps the program and the names of flags.
func (m masker) maskArguments(arguments []any, withProgram bool) []any {
	var flag string
	for i, argument := range arguments {
		text, _ := argument.(string)
		switch name, value, joined := strings.Cut(text, "="); {
		case i == 0 && withProgram && programName.MatchString(text):
		case !flagName.MatchString(name):
			arguments[i], flag = m.setting(flag, text), ""
		case joined:
			arguments[i], flag = name+"="+m.setting(name, value), ""
		default:
			flag = name
		}
	}
	return arguments
}
