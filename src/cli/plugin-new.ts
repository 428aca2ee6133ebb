import { Option, type Command } from 'commander';

export function addPluginNew(plugin: Command): void {
  plugin
    .command('new')
    .description('create a working plugin with a test')
    .argument('<folder>', 'where to write it')
    .addOption(
      new Option('--language <name>', 'its language').choices(['typescript', 'go', 'python']).makeOptionMandatory(),
    )
    .action(async (folder: string, { language }: { language: string }) => {
      const { copyExample } = await import('../setup/scaffold.js');
      await copyExample(language, folder);
      console.log(`Wrote a ${language} plugin to ${folder}. Its README.md has the commands to build, test and run it.`);
    });
}
