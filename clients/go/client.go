// Package hardbank is a typed client for hardbank's gRPC services. The messages are in hardbank/v1.
package hardbank

import (
	"context"
	"errors"
	"io"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	v1 "hardbank/v1"
)

const (
	chunkBytes = 1 << 20
	patience   = time.Minute
)

// Client has a stub for each service that people call, on one connection.
type Client struct {
	Orchestrator v1.OrchestratorServiceClient
	VerdictStore v1.VerdictStoreServiceClient
	Materials    v1.MaterialsServiceClient
	Comparison   v1.ComparisonServiceClient
	Review       v1.ReviewServiceClient
	Access       v1.AccessServiceClient
	Webhooks     v1.WebhookServiceClient
	Ops          v1.OpsServiceClient
	connection   *grpc.ClientConn
}

// NewClient does not wait for the server, so one that cannot be reached fails the first call.
func NewClient(options Options) (*Client, error) {
	connection, err := dial(options)
	if err != nil {
		return nil, err
	}
	return &Client{
		Orchestrator: v1.NewOrchestratorServiceClient(connection),
		VerdictStore: v1.NewVerdictStoreServiceClient(connection),
		Materials:    v1.NewMaterialsServiceClient(connection),
		Comparison:   v1.NewComparisonServiceClient(connection),
		Review:       v1.NewReviewServiceClient(connection),
		Access:       v1.NewAccessServiceClient(connection),
		Webhooks:     v1.NewWebhookServiceClient(connection),
		Ops:          v1.NewOpsServiceClient(connection),
		connection:   connection,
	}, nil
}

// Close ends the connection and its calls.
func (c *Client) Close() error { return c.connection.Close() }

// UploadBank stores a bank of any size. The same name and questions always give the same bank.
func (c *Client) UploadBank(ctx context.Context, name string, questions []*v1.Question) (*v1.Bank, error) {
	upload, err := c.VerdictStore.UploadBank(ctx)
	if err != nil {
		return nil, err
	}
	for _, chunk := range chunks(questions) {
		err := upload.Send(&v1.UploadBankRequest{Name: name, Questions: chunk})
		if err == io.EOF { // The server has refused the upload, and CloseAndRecv says why.
			break
		}
		if err != nil {
			return nil, err
		}
	}
	response, err := upload.CloseAndRecv()
	return response.GetBank(), err
}

// Questions returns all of a bank's questions, in its order.
func (c *Client) Questions(ctx context.Context, bankID string) ([]*v1.Question, error) {
	var questions []*v1.Question
	request := &v1.ListQuestionsRequest{BankId: bankID, PageSize: 1000}
	for {
		page, err := c.VerdictStore.ListQuestions(ctx, request)
		if err != nil {
			return nil, err
		}
		questions = append(questions, page.Questions...)
		if request.PageToken = page.NextPageToken; request.PageToken == "" {
			return questions, nil
		}
	}
}

// Wait returns the campaign once it has stopped, finished or not. It rides out a minute without a server.
func (c *Client) Wait(ctx context.Context, campaignID string) (*v1.Campaign, error) {
	var lostAt time.Time
	for {
		latest, err := c.watch(ctx, campaignID)
		if err == io.EOF {
			return latest, nil
		}
		if latest != nil || lostAt.IsZero() {
			lostAt = time.Now()
		}
		if !isTransient(err) || time.Since(lostAt) > patience {
			return nil, err
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(time.Second):
		}
	}
}

// watch returns the last state that one stream sent, and what ended the stream.
func (c *Client) watch(ctx context.Context, campaignID string) (latest *v1.Campaign, err error) {
	updates, err := c.Orchestrator.WatchCampaign(ctx, &v1.WatchCampaignRequest{CampaignId: campaignID})
	for err == nil {
		var update *v1.WatchCampaignResponse
		if update, err = updates.Recv(); err == nil {
			latest = update.Campaign
		}
	}
	return latest, err
}

// Reason is the stable reason of a refused call, such as "NO_SUCH_BANK". It is empty when no service gave one.
func Reason(err error) string {
	var refusal interface{ GRPCStatus() *status.Status }
	if errors.As(err, &refusal) {
		for _, detail := range refusal.GRPCStatus().Details() {
			if info, ok := detail.(*errdetails.ErrorInfo); ok {
				return info.Reason
			}
		}
	}
	return ""
}

// A server that goes away in the middle of a stream can end it with any of these.
func isTransient(err error) bool {
	code := status.Code(err)
	return code == codes.Unavailable || (Reason(err) == "" && (code == codes.Canceled || code == codes.Internal))
}

func chunks(questions []*v1.Question) (all [][]*v1.Question) {
	start, bytes := 0, 0
	for index, question := range questions {
		size := proto.Size(question)
		if index > start && bytes+size > chunkBytes {
			all = append(all, questions[start:index])
			start, bytes = index, 0
		}
		bytes += size
	}
	return append(all, questions[start:])
}
