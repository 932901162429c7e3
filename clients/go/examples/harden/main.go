// Hardens a bank against a solver, and then compares that solver with `local` on the whole bank.
//
//	bin/harden BANK.json SOLVER
package main

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"google.golang.org/protobuf/proto"

	"hardbank"
	v1 "hardbank/v1"
)

func main() {
	if len(os.Args) != 3 {
		fmt.Fprintln(os.Stderr, "usage: harden BANK.json SOLVER")
		os.Exit(2)
	}
	if err := run(context.Background(), os.Args[1], os.Args[2]); err != nil {
		reason := hardbank.Reason(err)
		if reason == "" {
			reason = "Error"
		}
		fmt.Fprintf(os.Stderr, "%s: %v\n", reason, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, file, solver string) error {
	content, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	var questions []*v1.Question
	if err := json.Unmarshal(content, &questions); err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	client, err := hardbank.NewClient(hardbank.Options{})
	if err != nil {
		return err
	}
	defer client.Close()
	bank, err := client.UploadBank(ctx, strings.TrimSuffix(filepath.Base(file), filepath.Ext(file)), questions)
	if err != nil {
		return err
	}
	if err := harden(ctx, client, bank, solver); err != nil {
		return err
	}
	return compare(ctx, client, bank, solver)
}

func harden(ctx context.Context, client *hardbank.Client, bank *v1.Bank, solver string) error {
	campaign, err := complete(ctx, client, &v1.CreateCampaignRequest{
		Spec: &v1.CreateCampaignRequest_Harden{Harden: &v1.HardenSpec{
			BankId:   bank.BankId,
			Solver:   &v1.ModelSpec{Spec: solver},
			Settings: &v1.HardenSettings{MaxRounds: proto.Int32(1)},
		}},
	})
	if err != nil {
		return err
	}
	kept, err := client.Questions(ctx, campaign.OutputBank.BankId)
	if err != nil {
		return err
	}
	fmt.Printf("Kept %d of %d questions in %s\n", len(kept), bank.QuestionCount, campaign.CampaignId)
	for _, question := range kept {
		fmt.Printf("  %s: %s\n", question.QuestionId, question.Question)
	}
	return nil
}

// compare runs two periods of one target. The first becomes the baseline of the second.
func compare(ctx context.Context, client *hardbank.Client, bank *v1.Bank, solver string) error {
	var latest string
	for _, spec := range []string{"local", solver} {
		campaign, err := complete(ctx, client, &v1.CreateCampaignRequest{
			Spec: &v1.CreateCampaignRequest_Evaluate{Evaluate: &v1.EvaluateSpec{
				BankId: bank.BankId,
				Target: bank.Name,
				Solver: &v1.ModelSpec{Spec: spec},
			}},
		})
		if err != nil {
			return err
		}
		latest = campaign.CampaignId
	}
	response, err := client.Comparison.GetComparison(ctx, &v1.GetComparisonRequest{CampaignId: latest, Wait: true})
	if err != nil {
		return err
	}
	comparison := response.Comparison
	change := comparison.GetPaired().GetOverall()
	if change == nil {
		return fmt.Errorf("%s has no baseline: %s", latest, strings.Join(comparison.Notes, " "))
	}
	fmt.Printf("%s against %s: %d gained, %d lost\n", latest, comparison.BaselineCampaignId, change.Gained, change.Lost)
	fmt.Println(comparison.GetNarrative().GetSummary())
	return nil
}

func complete(ctx context.Context, client *hardbank.Client, request *v1.CreateCampaignRequest) (*v1.Campaign, error) {
	// The id makes a retry safe: it cannot start a second campaign.
	id := make([]byte, 16)
	if _, err := rand.Read(id); err != nil {
		return nil, err
	}
	request.RequestId = hex.EncodeToString(id)
	started, err := client.Orchestrator.CreateCampaign(ctx, request)
	if err != nil {
		return nil, err
	}
	campaign, err := client.Wait(ctx, started.Campaign.CampaignId)
	if err == nil && campaign.State != v1.CampaignState_CAMPAIGN_STATE_COMPLETED {
		return nil, fmt.Errorf("%s is %s: %s", campaign.CampaignId, campaign.State, campaign.StateReason)
	}
	return campaign, err
}
