/** The entry point of a worker process. Each job's code loads when it is first needed. */
import { serveJobs } from '../files/serve-jobs.js';

serveJobs({
  settings: async () => (await import('../files/settings-file.js')).settingsJob,
  rules: async () => (await import('./static/rule-file.js')).rulesJob,
  tokens: async () => (await import('./static/tokens.js')).tokensJob,
  'aws-mappings': async () => (await import('./aws-iam/documents.js')).documentJob,
  'cedar-policies': async () => (await import('./cedar/check-policies.js')).policiesJob,
  'cedar-request': async () => (await import('./cedar/engine.js')).requestJob,
  'x509-subject': async () => (await import('../kube/subject-job.js')).subjectJob,
  'local-ca': async () => (await import('./local-ca/sign-job.js')).signJob,
});
