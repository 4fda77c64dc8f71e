// The OpenTelemetry Collector's own OTLP receiver, which prints what it has decoded as folded stacks.
// scripts/try-collector builds it. Its argument is the address to listen on.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/consumer/xconsumer"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"go.opentelemetry.io/collector/receiver/otlpreceiver"
	"go.opentelemetry.io/collector/receiver/receivertest"
	"go.opentelemetry.io/collector/receiver/xreceiver"
)

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// An index that points nowhere panics, which fails the request.
func fold(tables pprofile.ProfilesDictionary, sample pprofile.Sample) string {
	text := func(at int32) string { return tables.StringTable().At(int(at)) }
	labels := map[string]string{}
	for _, at := range sample.AttributeIndices().All() {
		attribute := tables.AttributeTable().At(int(at))
		labels[text(attribute.KeyStrindex())] = attribute.Value().Str()
	}
	frames := []string{labels["process.executable.name"]}
	locations := tables.StackTable().At(int(sample.StackIndex())).LocationIndices()
	for at := locations.Len() - 1; at >= 0; at-- {
		line := tables.LocationTable().At(int(locations.At(at))).Lines().At(0)
		frames = append(frames, text(tables.FunctionTable().At(int(line.FunctionIndex())).NameStrindex()))
	}
	return fmt.Sprintf("%s;[%s] %d", strings.Join(frames, ";"), labels["xprof.state"], sample.Values().At(0))
}

func consume(_ context.Context, all pprofile.Profiles) error {
	for _, resource := range all.ResourceProfiles().All() {
		for _, profile := range resource.ScopeProfiles().At(0).Profiles().All() {
			kind := all.Dictionary().StringTable().At(int(profile.SampleType().TypeStrindex()))
			log.Println(kind, profile.Time(), resource.Resource().Attributes().AsRaw())
			for _, sample := range profile.Samples().All() {
				fmt.Println(fold(all.Dictionary(), sample))
			}
		}
	}
	return nil
}

func main() {
	factory := otlpreceiver.NewFactory().(xreceiver.Factory)
	config := factory.CreateDefaultConfig()
	must(confmap.NewFromStringMap(map[string]any{"protocols::http::endpoint": os.Args[1]}).Unmarshal(config))
	next, err := xconsumer.NewProfiles(consume)
	must(err)
	receiver, err := factory.CreateProfiles(context.Background(), receivertest.NewNopSettings(factory.Type()), config, next)
	must(err)
	ended, _ := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	must(receiver.Start(context.Background(), componenttest.NewNopHost()))
	<-ended.Done()
	must(receiver.Shutdown(context.Background()))
}
