/** The entry point of a worker process. Each job's code loads when it is first needed. */
import { serveJobs } from '../workers/serve-jobs.js';

serveJobs({
  settings: async () => (await import('../workers/settings-file.js')).settingsJob,
  rules: async () => (await import('../plugins/static/rule-file.js')).rulesJob,
  tokens: async () => (await import('../plugins/static/tokens.js')).tokensJob,
  'aws-mappings': async () => (await import('../plugins/aws-iam/documents.js')).documentJob,
  'cedar-policies': async () => (await import('../plugins/cedar/check-policies.js')).policiesJob,
  'cedar-request': async () => (await import('../plugins/cedar/engine.js')).requestJob,
  'x509-subject': async () => (await import('../signing/subject-job.js')).subjectJob,
  'local-ca': async () => (await import('../plugins/local-ca/sign-job.js')).signJob,
});
