// Sends each line of standard input as a record, to one partition of a topic.
//
//	producer franz-go|sarama CODEC BROKERS TOPIC PARTITION
package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Both clients wait this long for a batch to fill, so that it spans several of its codec's blocks.
const linger = 200 * time.Millisecond

type job struct {
	codec, topic string
	brokers      []string
	partition    int32
	values       [][]byte
}

func main() {
	clients := map[string]func(job) error{"franz-go": withFranz, "sarama": withSarama}
	if len(os.Args) != 6 || clients[os.Args[1]] == nil {
		log.Fatal("usage: producer franz-go|sarama CODEC BROKERS TOPIC PARTITION")
	}
	partition, err := strconv.Atoi(os.Args[5])
	must(err)
	input, err := io.ReadAll(os.Stdin)
	must(err)
	must(clients[os.Args[1]](job{
		codec:     os.Args[2],
		brokers:   strings.Split(os.Args[3], ","),
		topic:     os.Args[4],
		partition: int32(partition),
		values:    bytes.Split(input, []byte("\n")),
	}))
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func withFranz(j job) error {
	codec, isKnown := map[string]kgo.CompressionCodec{
		"none":   kgo.NoCompression(),
		"gzip":   kgo.GzipCompression(),
		"snappy": kgo.SnappyCompression(),
		"lz4":    kgo.Lz4Compression(),
		"zstd":   kgo.ZstdCompression(),
	}[j.codec]
	if !isKnown {
		return fmt.Errorf("unknown codec %q", j.codec)
	}
	client, err := kgo.NewClient(
		kgo.SeedBrokers(j.brokers...),
		kgo.ProducerBatchCompression(codec),
		kgo.ProducerLinger(linger),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
	)
	if err != nil {
		return err
	}
	defer client.Close()
	var records []*kgo.Record
	for _, value := range j.values {
		records = append(records, &kgo.Record{Topic: j.topic, Partition: j.partition, Value: value})
	}
	return client.ProduceSync(context.Background(), records...).FirstErr()
}

func withSarama(j job) error {
	config := sarama.NewConfig()
	if err := config.Producer.Compression.UnmarshalText([]byte(j.codec)); err != nil {
		return err
	}
	config.Producer.Flush.Frequency = linger
	config.Producer.Partitioner = sarama.NewManualPartitioner
	config.Producer.RequiredAcks = sarama.WaitForAll
	config.Producer.Return.Successes = true
	producer, err := sarama.NewSyncProducer(j.brokers, config)
	if err != nil {
		return err
	}
	defer producer.Close()
	var messages []*sarama.ProducerMessage
	for _, value := range j.values {
		messages = append(messages, &sarama.ProducerMessage{Topic: j.topic, Partition: j.partition, Value: sarama.ByteEncoder(value)})
	}
	return producer.SendMessages(messages)
}
