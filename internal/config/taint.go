package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

// ParseTaint reads a taint that is written as KEY[=VALUE]:EFFECT.
func ParseTaint(text string) (corev1.Taint, error) {
	taint, objection := parseTaint(text)
	if objection != "" {
		return corev1.Taint{}, errors.New("the taint " + quoted(text).String() + " " + objection)
	}
	return taint, nil
}

func parseTaint(text string) (taint corev1.Taint, objection string) {
	effects := []string{
		string(corev1.TaintEffectNoSchedule), string(corev1.TaintEffectPreferNoSchedule), string(corev1.TaintEffectNoExecute),
	}
	pair, effect, ok := strings.Cut(text, ":")
	key, value, _ := strings.Cut(pair, "=")
	switch {
	case !ok:
		objection = "is not KEY[=VALUE]:EFFECT, such as dedicated=batch:NoSchedule"
	case labelKeyRule(key) != "":
		objection = "has a key that " + labelKeyRule(key)
	case labelValueRule(value) != "":
		objection = "has a value that " + labelValueRule(value)
	case !slices.Contains(effects, effect):
		objection = fmt.Sprintf("must have the effect %s%s", oneOf(effects), didYouMean{effect, effects})
	}
	return corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffect(effect)}, objection
}

func labelKeyRule(text string) string {
	return unless(len(validation.IsQualifiedName(text)) == 0,
		"must be up to 63 letters, digits, -, _ and ., with a letter or digit at each end, after an optional prefix such as example.com/")
}

func labelValueRule(text string) string {
	return unless(len(validation.IsValidLabelValue(text)) == 0,
		"must be up to 63 letters, digits, -, _ and ., with a letter or digit at each end")
}

func checkTaints(list location) {
	seen := map[corev1.Taint]bool{}
	for _, at := range list.each() {
		taint, objection := parseTaint(at.text())
		if !at.must(func(string) string { return objection }) {
			continue
		}
		taint.Value = ""
		if seen[taint] {
			at.fail("taints: %s is already there with the effect %s", quoted(taint.Key), taint.Effect)
		}
		seen[taint] = true
	}
}
