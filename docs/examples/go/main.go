// Uploads the penguins, trains on them, watches the job and predicts, with nothing but the stubs of protos/.
// docs/serving.md says how to build it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	pb "backprop/v1"
)

const penguin = `[{"island": "Biscoe", "bill_length_mm": 47.5, "bill_depth_mm": 14.5,
	"flipper_length_mm": 215, "body_mass_g": 5000, "sex": null, "year": 2008}]`

func main() {
	address := flag.String("server", "localhost:50051", "the server's gRPC address")
	path := flag.String("file", "../penguins.csv", "the table to train on")
	flag.Parse()
	if err := run(*address, *path); err != nil {
		log.Fatal(err)
	}
}

func run(address, path string) error {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	conn, err := grpc.Dial(address, grpc.WithInsecure())
	if err != nil {
		return err
	}
	defer conn.Close()

	dataset, err := upload(ctx, pb.NewDatasetServiceClient(conn), path)
	if err != nil {
		return err
	}
	fmt.Printf("uploaded %d rows\n", dataset.RowCount)

	version, err := train(ctx, pb.NewJobServiceClient(conn), &pb.Job{
		Dataset: dataset.Name,
		Model:   "penguins-go",
		Spec:    &pb.TrainingSpec{Targets: []string{"species"}, Seed: proto.Uint64(7)},
	})
	if err != nil {
		return err
	}

	answer, err := pb.NewPredictionServiceClient(conn).Predict(ctx, &pb.PredictRequest{
		Model:    version,
		Rows:     &pb.Rows{RecordsJson: []byte(penguin)},
		Readable: true,
	})
	if err != nil {
		return err
	}
	species := answer.Targets[0]
	fmt.Printf("%s says %s: %q %.3f\n", answer.Version, species.Labels[0], species.Classes, species.Probabilities.Values)
	return nil
}

func upload(ctx context.Context, datasets pb.DatasetServiceClient, path string) (*pb.Dataset, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	stream, err := datasets.UploadDataset(ctx)
	if err != nil {
		return nil, err
	}
	for {
		chunk := make([]byte, 1<<20)
		size, err := file.Read(chunk)
		if err == nil {
			err = stream.Send(&pb.UploadDatasetRequest{Content: &pb.UploadDatasetRequest_Chunk{Chunk: chunk[:size]}})
		}
		if err == io.EOF { // The file has ended, or the server has refused it and its reply says why.
			return stream.CloseAndRecv()
		}
		if err != nil {
			return nil, err
		}
	}
}

// train returns the name of the version that the job published.
func train(ctx context.Context, jobs pb.JobServiceClient, job *pb.Job) (string, error) {
	job, err := jobs.CreateJob(ctx, &pb.CreateJobRequest{Job: job})
	if err != nil {
		return "", err
	}
	watch, err := jobs.WatchJob(ctx, &pb.WatchJobRequest{Name: job.Name})
	if err != nil {
		return "", err
	}
	for {
		change, err := watch.Recv()
		if err != nil {
			return "", err
		}
		for _, epoch := range change.Epochs {
			fmt.Printf("epoch %d: loss %.4f\n", epoch.Epoch, epoch.TrainLoss)
		}
		switch change.Job.State {
		case pb.JobState_JOB_STATE_SUCCEEDED:
			return change.Job.Version, nil
		case pb.JobState_JOB_STATE_FAILED, pb.JobState_JOB_STATE_CANCELLED:
			return "", errors.New(change.Job.State.String() + " " + change.Job.Error)
		}
	}
}
